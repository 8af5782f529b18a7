app: team
components:
  team:main:
    module: agents
  team:ledger:
    module: ledger
