app: basics
components:
  basics:main:
    module: agents
    env:
      GREETING: hello
    files:
      - sourcePath: prompt.md
        targetPath: /prompts/system.md
      - sourcePath: prompt.md
        targetPath: /workspace/draft.md
        permissions: read-write
agents:
  Limited:
    env:
      GREETING: hi
    limits:
      memory: 150MiB
      disk: 8MiB
      files: 200
      threads: 8
      cpuSeconds: 0.3
