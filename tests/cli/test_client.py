"""`golem.Client`, against a real server."""

import asyncio
import datetime
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from shop_agents import Item, OutOfStock, Till
from support.server import until

import golem
from golem.sdk import local_server

ITEM = Item(sku="a", sold_on=datetime.date(2025, 1, 2))


@pytest.fixture
def client(shopkeeper, monkeypatch):
    monkeypatch.setenv("GOLEM_HOME", str(shopkeeper.home))
    with golem.Client(app="shop") as client:
        yield client


@pytest.fixture
def till(client, request):
    return client.get(Till, request.node.name)


def test_values_keep_their_types(till):
    other = ITEM.model_copy(update={"sku": "b"})
    assert till.restock([ITEM, other]) == [other, ITEM]
    assert [till.add(), till.add(amount=2)] == [1, 3]


def test_async_use_leaves_the_loop_free_and_nothing_open(client, till, recwarn):
    async def main():
        slow = asyncio.create_task(till.add_later(0.3))
        await asyncio.sleep(0.05)
        assert not slow.done()
        totals = await asyncio.gather(slow, *(client.call_async(till.add) for _ in range(9)))
        return sorted(totals)

    assert asyncio.run(main()) == list(range(1, 11))
    assert asyncio.run(main()) == list(range(11, 21))
    assert client.call(till.add_later, 0) == 21
    assert not [warning for warning in recwarn if warning.category is ResourceWarning]


def test_threads_share_a_client(till):
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(till.add, [1] * 80)) == list(range(1, 81))


def test_keys_and_triggers(client, till):
    once = client.with_key(till.add, "order-17")
    assert [once(5), once(5)] == [5, 5]
    with pytest.raises(golem.InvalidCall) as caught:
        once(6)
    assert caught.value.code == "CONFLICT"
    receipt = client.trigger(till.add, 2)
    assert client.with_key(till.add, receipt.idempotency_key)(2) == 7
    assert asyncio.run(client.trigger_async(till.add)).agent_id == receipt.agent_id
    assert till.add(0) == 8


def test_calls_by_names(client):
    assert isinstance(client.invoke("Till", ["names"], "add", [2], wait=False), golem.Receipt)
    assert client.invoke("Till", {"name": "names"}, "add", {"amount": 3}) == 5
    plain = asyncio.run(client.invoke_async("Till", ["names"], "restock", [[ITEM]]))
    assert plain == [{"sku": "a", "sold_on": "2025-01-02"}]
    with pytest.raises(golem.InvalidCall, match="Did you mean 'add'"):
        client.invoke("Till", ["names"], "ad")
    with pytest.raises(TypeError, match="as a list"):
        client.invoke("Till", "names", "add")


def test_errors(shopkeeper, till):
    with pytest.raises(OutOfStock) as declined:
        till.sell(ITEM)
    assert declined.value.item == ITEM
    with pytest.raises(golem.MethodRaised, match="return 1 / by") as raised:
        till.divide(0)
    assert raised.value.type == "ZeroDivisionError"
    with pytest.raises(golem.InvalidCall, match="amount"):
        till.add("many")
    with pytest.raises(golem.InvalidCall, match="the limit is 32 MiB"):
        till.say("x" * 2**25)
    with pytest.raises(AttributeError, match="Did you mean 'add'"):
        till.ad()
    with pytest.raises(golem.CallFailed, match="refused the token"):
        golem.Client(shopkeeper.server.url, "wrong", "shop").get(Till, "a").add()


@pytest.mark.parametrize("way", ["blocking", "async"])
def test_a_server_that_was_never_there_fails_at_once(way):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = golem.Client(f"http://127.0.0.1:{unused.getsockname()[1]}", app="shop")
        add, began = client.get(Till, "a").add, time.monotonic()
        with pytest.raises(golem.ServerUnreachable, match="golem server run"):
            add() if way == "blocking" else asyncio.run(client.call_async(add))
    assert time.monotonic() - began < 5


def test_calls_outlast_a_killed_server_and_run_once(user, shopkeeper):
    server = user.serve()
    user.run("deploy", cwd=shutil.copytree(shopkeeper.cwd, user.folder / "shop"))
    client, hasty = golem.Client(app="shop"), golem.Client(app="shop", retry_for=0.1)
    tills = [client.get(Till, "blocking"), client.get(Till, "async"), hasty.get(Till, "hasty")]

    def have_begun():
        agents = user.json("agent", "list", "--app", "shop")["agents"]
        return len(agents) == len(tills)

    with ThreadPoolExecutor() as pool:
        blocking = pool.submit(client.call, tills[0].add_later, 2)
        awaited = pool.submit(asyncio.run, tills[1].add_later(2))
        abandoned = pool.submit(hasty.call, tills[2].add_later, 2)
        until(have_begun)
        server.stop(9)
        lost = abandoned.exception()
        assert isinstance(lost, golem.ServerUnreachable)
        user.serve(port=server.port)
        assert [blocking.result(), awaited.result()] == [1, 1]
    assert hasty.call(hasty.with_key(tills[2].add_later, lost.idempotency_key), 2) == 1
    assert [till.add(0) for till in tills] == [1, 1, 1]


def test_finding_a_local_server_and_its_token(tmp_path):
    (tmp_path / "token").write_text("secret\n")
    with local_server.announce("0.0.0.0", 1234, tmp_path):
        assert local_server.default_url() == "http://127.0.0.1:1234"
        for host in ("127.0.0.1", "localhost", "[::1]"):
            assert local_server.token_for(f"http://{host}:1234") == "secret"
        for elsewhere in ("example.com:1234", "127.0.0.1.example.com:1234", "127.0.0.1:1235"):
            assert local_server.token_for(f"http://{elsewhere}") is None
        with (
            local_server.announce("127.0.0.1", 1235, tmp_path / "other"),
            pytest.raises(ValueError, match="Several servers"),
        ):
            local_server.default_url()
        record = local_server.home() / "servers" / "1234.json"
        left_by_a_crash = record.read_bytes()
    record.write_bytes(left_by_a_crash)
    assert local_server.default_url() == "http://127.0.0.1:9881"


@pytest.mark.parametrize("url", ["localhost:9881", "http://", "http://a:b", "http://a@127.0.0.1"])
def test_a_malformed_url(url):
    with pytest.raises(ValueError, match="not a server's URL"):
        golem.Client(url, app="shop")


def test_importing_golem_is_light():
    heavy = "{'pydantic', 'urllib3', 'aiohttp', 'asyncio'} & set(sys.modules)"
    code = f"import sys, golem; golem.Client; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
