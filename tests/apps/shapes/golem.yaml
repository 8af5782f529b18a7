app: shapes
components:
  shapes:main:
    module: agents
