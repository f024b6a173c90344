package org.springframework.kafka.test;

/**
 * Hides Spring Kafka 3's class of this name, which its {@code @EmbeddedKafka} uses by default. There is no ZooKeeper,
 * so its settings have no effect.
 */
public class EmbeddedKafkaZKBroker extends EmbeddedKafkaKraftBroker {
    private static final int DEFAULT_PARTITIONS = 2;

    public EmbeddedKafkaZKBroker(int count) {
        this(count, false);
    }

    public EmbeddedKafkaZKBroker(int count, boolean controlledShutdown, String... topics) {
        this(count, controlledShutdown, DEFAULT_PARTITIONS, topics);
    }

    public EmbeddedKafkaZKBroker(int count, boolean controlledShutdown, int partitions, String... topics) {
        super(count, partitions, topics);
    }

    /** The first broker gets the first port, and the others the ports after it. */
    @Override
    public EmbeddedKafkaZKBroker kafkaPorts(int... ports) {
        if (ports.length > 0 && ports[0] != 0) {
            brokerProperty("port", ports[0]);
        }
        return this;
    }

    public EmbeddedKafkaZKBroker zkPort(int port) {
        return this;
    }

    public EmbeddedKafkaZKBroker zkConnectionTimeout(int ms) {
        return this;
    }

    public EmbeddedKafkaZKBroker zkSessionTimeout(int ms) {
        return this;
    }
}
