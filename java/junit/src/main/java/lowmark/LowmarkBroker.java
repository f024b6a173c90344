package lowmark;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import javax.net.ssl.SSLContext;

/**
 * A broker of one's own, on free loopback ports. It plays Kafka 4.4, unless {@code --kafka-version} or
 * {@code LOWMARK_KAFKA_VERSION} says otherwise. It ends when it is closed, or with the JVM.
 *
 * <pre>{@code
 * try (var broker = LowmarkBroker.builder().topic("orders", 3).start()) {
 *     runMyService(broker.bootstrapServers());
 * }
 * }</pre>
 */
public final class LowmarkBroker extends LowmarkAdmin implements AutoCloseable {
    private final Server server;

    private LowmarkBroker(Server server, Builder builder) {
        super(new Http(server.addresses.admin(), builder.credentials, builder.tls));
        this.server = server;
    }

    public static LowmarkBroker start() {
        return builder().start();
    }

    public static Builder builder() {
        return new Builder();
    }

    /** For a Kafka client's {@code bootstrap.servers}: every broker's {@code host:port}, in order of id. */
    public String bootstrapServers() {
        return server.addresses.kafka();
    }

    /** For a serializer's {@code schema.registry.url}. */
    public String registryUrl() {
        return server.addresses.registry();
    }

    /** The {@code host:port} of the gRPC service. */
    public String rpcAddress() {
        return server.addresses.rpc();
    }

    /** The variables that {@code lowmark run} would give a child process. */
    public Map<String, String> env() {
        return Map.of(
                "KAFKA_BOOTSTRAP_SERVERS", bootstrapServers(),
                "SCHEMA_REGISTRY_URL", registryUrl(),
                "LOWMARK_RPC", rpcAddress(),
                "LOWMARK_ADMIN", adminUrl());
    }

    public long pid() {
        return server.pid();
    }

    public boolean isRunning() {
        return server.isRunning();
    }

    /** What the broker has logged so far. */
    public String log() {
        return server.log();
    }

    /** Stops the broker and removes its temporary folder. Throws {@link LowmarkException} if it had crashed. */
    @Override
    public void close() {
        http.close();
        int status = server.stop();
        if (status != 0) {
            throw new LowmarkException("lowmark ended with status " + status + ":\n" + log().strip());
        }
    }

    /** What to start a broker with. */
    public static final class Builder {
        private final List<String> flags = new ArrayList<>();
        private String credentials;
        private SSLContext tls;

        private Builder() {}

        public Builder topic(String name, int partitions) {
            return flags("--topic=" + name + ":" + partitions);
        }

        public Builder brokers(int count) {
            return flags("--brokers=" + count);
        }

        /** Sets a broker config, by Kafka's name. */
        public Builder set(String name, Object value) {
            return flags("--set=" + name + "=" + value);
        }

        /** Keeps the data in this folder, and not in a temporary one. */
        public Builder dataDir(Path folder) {
            return flags("--data-dir=" + folder);
        }

        /** Adds any flags of {@code lowmark serve}. */
        public Builder flags(String... more) {
            flags.addAll(List.of(more));
            return this;
        }

        /** What the admin client logs in with, if the broker has SASL users. */
        public Builder credentials(String name, String password) {
            credentials = name + ":" + password;
            return this;
        }

        /** What the admin client trusts, if the broker has TLS. */
        public Builder sslContext(SSLContext context) {
            tls = context;
            return this;
        }

        public LowmarkBroker start() {
            return new LowmarkBroker(new Server(flags), this);
        }
    }
}
