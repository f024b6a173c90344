package shop;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.test.EmbeddedKafkaBroker;
import org.springframework.kafka.test.context.EmbeddedKafka;
import org.springframework.kafka.test.utils.KafkaTestUtils;
import org.springframework.test.annotation.DirtiesContext;

/** A suite as it is written for Kafka's embedded broker, with a client's config among the broker's. */
@SpringBootTest
@DirtiesContext
@EmbeddedKafka(partitions = 1, topics = {"orders", "invoices"}, brokerProperties = {
    "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1", "auto.offset.reset=earliest"})
class UnchangedTest {
    @Autowired KafkaTemplate<String, String> kafka;
    @Autowired ConsumerFactory<String, String> consumers;
    @Autowired EmbeddedKafkaBroker embedded;
    @Autowired Billing.Payments payments;

    @Test
    void onlyACommittedOrderIsBilled() {
        assertThrows(IllegalStateException.class, () -> kafka.executeInTransaction(transaction -> {
            transaction.send("orders", "cancelled").join();
            throw new IllegalStateException("rolled back");
        }));
        kafka.executeInTransaction(transaction -> transaction.send("orders", "placed"));

        try (var reader = consumers.createConsumer("reader", "")) {
            embedded.consumeFromAnEmbeddedTopic(reader, "invoices");
            assertEquals("invoice for placed", KafkaTestUtils.getSingleRecord(reader, "invoices").value());
        }
    }

    @Test
    void aFailingPaymentIsRetriedAndThenDeadLettered() throws InterruptedException {
        kafka.executeInTransaction(transaction -> transaction.send("payments", "p"));

        assertEquals("tried p", payments.seen.poll(60, SECONDS));
        assertEquals("tried p", payments.seen.poll(60, SECONDS));
        assertEquals("gave up on p", payments.seen.poll(60, SECONDS));
    }
}
