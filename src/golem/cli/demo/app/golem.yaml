app: demo

components:
  demo:main:
    module: agents
    env:
      OPENAI_BASE_URL: "{{ DEMO_MODEL_URL }}"
      OPENAI_API_KEY: not-needed
