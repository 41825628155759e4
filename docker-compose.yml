# docker compose up -d --wait
# The lessons find this broker by its port and login. The login is public, so keep the ports on loopback.
name: rabbitlab

services:
  rabbitmq:
    image: rabbitmq:4.2.5-management
    # The node's name, and so its data folder, comes from the hostname.
    hostname: rabbitlab
    environment:
      RABBITMQ_DEFAULT_USER: rabbitlab
      RABBITMQ_DEFAULT_PASS: rabbitlab-compose
    ports:
      - "127.0.0.1:5672:5672"
      - "127.0.0.1:15672:15672"
    volumes:
      - data:/var/lib/rabbitmq
      - ./labsupport/broker/config/rabbitmq.conf:/etc/rabbitmq/rabbitmq.conf:ro
      - ./labsupport/broker/config/advanced.config:/etc/rabbitmq/advanced.config:ro
      - ./labsupport/broker/config/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
    healthcheck:
      # Run as root, an early check could create an Erlang cookie that the server cannot read.
      test:
        - CMD-SHELL
        - >-
          gosu rabbitmq rabbitmq-diagnostics -q check_port_listener 5672 &&
          gosu rabbitmq rabbitmq-diagnostics -q check_port_listener 15672
      interval: 5s
      timeout: 15s
      retries: 12
      start_period: 10s

volumes:
  data:
