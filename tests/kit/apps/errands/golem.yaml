app: errands
retryPolicyDefaults:
  local:
    teapot:
      priority: 5
      predicate:
        propIn: { property: "status-code", values: [418] }
      policy: never
components:
  errands:main:
    module: errand_agents
