package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.fail;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import lowmark.LowmarkAdmin;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.kafka.test.EmbeddedKafkaKraftBroker;
import org.springframework.kafka.test.context.EmbeddedKafka;

class FixedPortTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', value = {"listeners|CONTROLLER://localhost:0,PLAINTEXT://localhost:%d", "port|%d"})
    void theBrokerListensWhereItIsTold(String config, String pattern) throws IOException {
        int port;
        try (var free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            port = free.getLocalPort();
        }
        var embedded = new EmbeddedKafkaKraftBroker(1, 3, "orders");
        embedded.brokerProperty(config, pattern.formatted(port));
        embedded.afterPropertiesSet();
        try {
            assertEquals("127.0.0.1:" + port, embedded.getBrokersAsString());
            assertEquals(3, new LowmarkAdmin(System.getProperty("lowmark.admin")).topic("orders").partitions().size());
        } finally {
            embedded.destroy();
        }
    }

    @Nested
    @EmbeddedKafka(topics = "stuck")
    class MeantToFail {
        @Test
        void meantToFailUnderEmbeddedKafka() {
            new LowmarkAdmin(System.getProperty("lowmark.admin")).holdWatermark("stuck", 0, true);
            new LowmarkAdmin(System.getProperty("lowmark.admin")).append("stuck", 0, lowmark.Batch.count(1));
            fail("nothing arrived");
        }
    }
}
