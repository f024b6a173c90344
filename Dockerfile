FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked && cp target/dist/lowmark /usr/local/bin/lowmark

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group lowmark && install --directory --owner lowmark --group lowmark /data
COPY --from=build /usr/local/bin/lowmark /usr/local/bin/lowmark
USER 10001:10001

# Kafka for other containers, Kafka for the host (publish it as 9092), gRPC, the registry, and the admin API.
EXPOSE 9092 19092 50051 8081 9644
HEALTHCHECK --interval=2s --timeout=3s --start-period=60s CMD ["lowmark", "health", "--timeout", "2"]

ENV LOWMARK_CONFIG_FROM_ENV=true

# Arguments of `docker run` are further flags of `lowmark serve`, and override these.
ENTRYPOINT ["lowmark", "serve", \
    "--kafka", "0.0.0.0:9092", \
    "--listener", "0.0.0.0:19092=127.0.0.1:9092", \
    "--rpc", "0.0.0.0:50051", \
    "--registry", "0.0.0.0:8081", \
    "--admin", "0.0.0.0:9644"]
