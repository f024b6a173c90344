# docker compose -f examples/deploy/compose.yaml up --wait lowmark
# docker compose -f examples/deploy/compose.yaml run --rm app
#
# Clients on the host use 127.0.0.1:9092, and clients in other containers lowmark:9092.
name: lowmark

services:
  lowmark:
    build: ..
    image: lowmark
    command:
      - --topic=orders:3
      - --data-dir=/data
      # The registry and the admin API refuse host names that they were not told of.
      - --set=http.allowed.hosts=lowmark
    ports:
      - 127.0.0.1:9092:19092 # Kafka's second listener, which advertises 127.0.0.1:9092
      - 127.0.0.1:8081:8081
      - 127.0.0.1:9644:9644
      - 127.0.0.1:50051:50051
    volumes:
      - data:/data

  # Stands in for your own service.
  app:
    image: lowmark
    pull_policy: never
    entrypoint: [sh, -c, "lowmark health && lowmark produce orders hello && lowmark consume orders"]
    environment:
      KAFKA_BOOTSTRAP_SERVERS: lowmark:9092
      SCHEMA_REGISTRY_URL: http://lowmark:8081
      LOWMARK_RPC: lowmark:50051
      LOWMARK_ADMIN: http://lowmark:9644
    healthcheck:
      disable: true
    depends_on:
      lowmark:
        condition: service_healthy

volumes:
  data:
