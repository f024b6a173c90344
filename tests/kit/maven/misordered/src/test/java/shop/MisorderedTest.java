package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.apache.kafka.common.test.KafkaClusterTestKit;
import org.junit.jupiter.api.Test;

class MisorderedTest {
    @Test
    void kafkasOwnClassWins() {
        assertEquals(Object.class, KafkaClusterTestKit.class.getSuperclass());
    }
}
