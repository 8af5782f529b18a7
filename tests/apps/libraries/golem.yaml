app: libraries
components:
  cases:frameworks:
    module: frameworks
    python: &python "{{ AGENT_PYTHON }}"
    env:
      OPENAI_AGENTS_DISABLE_TRACING: "1"
      LANGSMITH_TRACING: "false"
      OTEL_SDK_DISABLED: "true"
  cases:services:
    module: services
    python: *python
    env:
      AWS_ACCESS_KEY_ID: made-up
      AWS_SECRET_ACCESS_KEY: made-up
      AWS_DEFAULT_REGION: eu-west-1
      AWS_EC2_METADATA_DISABLED: "true"
      OTEL_SDK_DISABLED: "true"
  cases:data:
    module: data
    python: *python
  cases:frames:
    module: frames
    python: *python
