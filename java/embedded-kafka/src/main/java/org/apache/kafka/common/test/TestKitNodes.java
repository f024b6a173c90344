package org.apache.kafka.common.test;

import java.nio.file.Path;

/** Hides Kafka 4's class of this name. lowmark has no controllers, so only the number of brokers counts. */
public final class TestKitNodes {
    int brokers = 1;

    private TestKitNodes() {}

    public static final class Builder {
        private final TestKitNodes nodes = new TestKitNodes();

        public Builder setNumBrokerNodes(int brokers) {
            nodes.brokers = brokers;
            return this;
        }

        public Builder setNumControllerNodes(int controllers) {
            return this;
        }

        public Builder setCombined(boolean combined) {
            return this;
        }

        public Builder setBaseDirectory(Path folder) {
            return this;
        }

        public TestKitNodes build() {
            return nodes;
        }
    }
}
