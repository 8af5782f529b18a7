app: errands
components:
  errands:main:
    module: errand_agents
