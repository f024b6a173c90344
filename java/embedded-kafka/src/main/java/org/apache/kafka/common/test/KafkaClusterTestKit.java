package org.apache.kafka.common.test;

import lowmark.embedded.EmbeddedCluster;

/** Hides Kafka 4's class of this name. */
public final class KafkaClusterTestKit extends EmbeddedCluster {
    private KafkaClusterTestKit(int brokers) {
        super(brokers);
    }

    public static final class Builder {
        private final KafkaClusterTestKit cluster;

        public Builder(TestKitNodes nodes) {
            cluster = new KafkaClusterTestKit(nodes.brokers);
        }

        public Builder setConfigProp(String name, Object value) {
            cluster.set(name, value);
            return this;
        }

        public KafkaClusterTestKit build() {
            return cluster;
        }
    }
}
