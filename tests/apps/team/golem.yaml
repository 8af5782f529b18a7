app: team
components:
  team:main:
    module: agents
  team:ledger:
    module: ledger
retryPolicyDefaults:
  local:
    http-5xx-retry:
      priority: 20
      predicate:
        propIn: { property: "status-code", values: [500, 502, 503, 504] }
      policy:
        countBox:
          maxRetries: 3
          inner:
            exponential: { baseDelay: "200ms", factor: 2.0 }
