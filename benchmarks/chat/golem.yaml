app: chat
components:
  chat:main:
    module: chat
