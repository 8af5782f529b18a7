app: bench
components:
  bench:main:
    module: agents
