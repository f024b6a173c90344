package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import lowmark.Batch;
import lowmark.Group;
import lowmark.LowmarkBroker;
import lowmark.LowmarkException;
import lowmark.Rule;
import lowmark.junit.Lowmark;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetOutOfRangeException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;

@Lowmark(topics = "orders:1")
class InstallTest {
    @Test
    void aTruncatedOffsetIsOutOfRange(LowmarkBroker broker) {
        var config = Map.<String, Object>of(
                "bootstrap.servers", broker.bootstrapServers(), "auto.offset.reset", "none");
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            List.of("a", "b", "c").forEach(value -> producer.send(new ProducerRecord<>("orders", value)));
        }
        assertEquals(2, broker.truncate("orders", 0, 2));
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition("orders", 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 1);
            assertThrows(OffsetOutOfRangeException.class, () -> consumer.poll(Duration.ofSeconds(60)));
        }
    }

    @Test
    @Lowmark(brokers = 2, settings = "num.partitions=3", topics = "wide")
    void theClosestAnnotationWins(LowmarkBroker broker) {
        assertEquals(2, broker.cluster().brokers().size());
        assertEquals(3, broker.topic("wide").partitions().size());
        broker.fault(Rule.hold("Fetch").mustFire(false));
    }

    @Test
    void aBrokerSaysWhyItDidNotStartAndIsGoneOnceClosed() {
        var refusal = assertThrows(LowmarkException.class, () -> LowmarkBroker.builder().set("no.such", 1).start());
        assertTrue(refusal.getMessage().contains("no.such"));
        var broker = LowmarkBroker.start();
        broker.close();
        assertTrue(ProcessHandle.of(broker.pid()).isEmpty());
        assertThrows(LowmarkException.class, broker::health);
    }

    @Test
    void meantToFailWithFindings(LowmarkBroker broker) {
        broker.append("orders", 0, Batch.count(2).transaction(Batch.Transaction.OPEN));
        broker.setOffsets("billing", new Group.Offset("orders", 0, 0));
        fail("nothing arrived");
    }

    @Test
    void meantToFailForAnIdleRule(LowmarkBroker broker) {
        broker.fault(Rule.hold("Fetch")).remove();
    }
}
