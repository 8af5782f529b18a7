app: http_clients
components:
  cases:main:
    module: agents
    python: "{{ AGENT_PYTHON }}"
