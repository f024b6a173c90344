package lowmark.embedded;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import lowmark.LowmarkBroker;
import lowmark.LowmarkException;

/** The part of Kafka's {@code KafkaClusterTestKit} that Spring calls, played by lowmark. It is not for tests to use. */
public abstract class EmbeddedCluster implements AutoCloseable {
    static final Set<LowmarkBroker> RUNNING = ConcurrentHashMap.newKeySet();

    private static final String ADMIN_PROPERTY = "lowmark.admin";
    private static final Pattern LISTENER = Pattern.compile("(?<name>\\w+)://(?<host>.*):(?<port>\\d+)");
    private static final Pattern UNKNOWN_CONFIG = Pattern.compile("Unknown broker config name: (\\S+?)\\.?(\\s|$)");

    private final int brokers;
    private final Map<String, String> configs = new LinkedHashMap<>();
    private LowmarkBroker broker;

    protected EmbeddedCluster(int brokers) {
        this.brokers = brokers;
    }

    public final void set(String name, Object value) {
        configs.put(name, value.toString());
    }

    /** lowmark needs no formatting. */
    public final void format() {}

    public final void startup() {
        broker = start();
        RUNNING.add(broker);
        System.setProperty(ADMIN_PROPERTY, broker.adminUrl());
        System.setProperty("lowmark.registry", broker.registryUrl());
        System.err.println("lowmark plays the embedded Kafka at " + bootstrapServers() + "; see " + broker.adminUrl());
    }

    /** They are ready once {@link #startup} returns. */
    public final void waitForReadyBrokers() {}

    public final String bootstrapServers() {
        return broker.bootstrapServers();
    }

    public final Properties clientProperties() {
        var properties = new Properties();
        properties.setProperty("bootstrap.servers", bootstrapServers());
        return properties;
    }

    @Override
    public final void close() {
        if (broker != null) {
            RUNNING.remove(broker);
            broker.close();
        }
    }

    /** Kafka passes over a config that it does not know, and suites have come to carry some. lowmark refuses one. */
    private LowmarkBroker start() {
        while (true) {
            try {
                return builder().start();
            } catch (LowmarkException refusal) {
                Matcher unknown = UNKNOWN_CONFIG.matcher(refusal.getMessage());
                if (!unknown.find() || configs.remove(unknown.group(1)) == null) {
                    throw refusal;
                }
                System.err.println("lowmark: " + unknown.group(1) + " is no broker config, and is ignored");
            }
        }
    }

    private LowmarkBroker.Builder builder() {
        var builder = LowmarkBroker.builder().brokers(brokers);
        var settings = new LinkedHashMap<>(configs);
        Optional<String> listener = Optional.ofNullable(settings.remove("listeners")).flatMap(this::clientAddress);
        Optional<String> port = Optional.ofNullable(settings.remove("port"));
        listener.or(() -> port).ifPresent(address -> builder.flags("--kafka=" + address));
        settings.forEach(builder::set);
        return builder;
    }

    /** The first listener that is not a controller's, if it names a port. */
    private Optional<String> clientAddress(String listeners) {
        Set<String> controllers = Set.of(configs.getOrDefault("controller.listener.names", "CONTROLLER").split(","));
        return Stream.of(listeners.split(","))
                .map(EmbeddedCluster::parseListener)
                .filter(listener -> !controllers.contains(listener.group("name")))
                .findFirst()
                .filter(listener -> !listener.group("port").equals("0"))
                .map(listener -> listener.group("host") + ":" + listener.group("port"));
    }

    private static Matcher parseListener(String text) {
        Matcher listener = LISTENER.matcher(text.strip());
        if (!listener.matches()) {
            throw new IllegalArgumentException("listeners: \"" + text + "\" is not NAME://HOST:PORT");
        }
        return listener;
    }
}
