#!/usr/bin/env bash
# Installs the driver and the peers under $PEERS_HOME. Safe to run again.
set -euo pipefail

for tool in uv npm micromamba unshare ip strace; do
    PATH="$PATH:/usr/sbin:/sbin" command -v "$tool" >/dev/null ||
        { echo "setup.sh needs $tool" >&2; exit 1; }
done

project=$(realpath "$(dirname "$0")/../..")
mkdir -p "${PEERS_HOME:=/tmp/peers}"
cd "$PEERS_HOME"

venv() {
    [ -d "venv-$1" ] || uv venv --quiet --python "${PYTHON:-python3}" "venv-$1"
    uv pip install --quiet --compile-bytecode --python "venv-$1" "${@:2}"
}

common=(uvloop==0.24.0 httpx==0.29.0)
front=("${common[@]}" fastapi==0.170.9 uvicorn==0.58.0 httptools==0.9.0)

venv bench --editable "$project" psutil==7.2.2 httpx==0.29.0
# The benchmark has no network, so it deploys from this cache.
GOLEM_CACHE_DIR=$PWD/golem-cache venv-bench/bin/golem build -A "$project/benchmarks/app/golem.yaml"
venv baseline "${front[@]}"
venv restate "${common[@]}" restate-sdk==1.5.5 granian==3.0.0
venv dbos "${front[@]}" dbos==3.9.0
venv temporal "${front[@]}" temporalio==1.38.0
venv langgraph "${front[@]}" langgraph==1.3.6 langgraph-checkpoint-sqlite==3.2.0

# --ignore-scripts also skips the package's install-time analytics.
npm install --silent --prefix restate-server --ignore-scripts --no-audit --no-fund \
    --no-update-notifier @restatedev/restate-server@1.8.1
[ -x tools/bin/temporal ] ||
    micromamba create --quiet --yes --prefix "$PWD/tools" --channel conda-forge \
        temporalio-cli=1.7.0 postgresql=18.6

echo "Ready: $PWD/venv-bench/bin/python bench.py"
