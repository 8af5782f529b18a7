app: plain_python
components:
  cases:main:
    module: agents
    python: &python "{{ AGENT_PYTHON }}"
    env:
      TZ: Europe/Paris
  cases:thread-at-import:
    module: thread_at_import
    python: *python
  cases:file-at-import:
    module: file_at_import
    python: *python
  cases:tidy-import:
    module: tidy_import
    python: *python
