app: ledgers
components:
  ledgers:main:
    module: agents
