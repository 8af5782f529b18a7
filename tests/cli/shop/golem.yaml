app: shop

components:
  shop:main:
    module: shop_agents
    env:
      PORT: 8080

agents:
  Till:
    env:
      GREETING: yes
    files:
      - sourcePath: golem.yaml
        targetPath: /etc/manifest
