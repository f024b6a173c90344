import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Creates a topic, writes an aborted and a committed transaction, reads it in a group, and prints what it saw.
 *
 * <p>The arguments are the bootstrap servers and the group protocol.
 */
public final class RoundTrip {
    private static final TopicPartition PARTITION = new TopicPartition("t", 0);

    private RoundTrip() {}

    public static void main(String[] args) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            admin.createTopics(List.of(new NewTopic("t", 1, (short) 1))).all().get();
            write(args[0]);
            read(args[0], args[1]);
            var committed = admin.listConsumerGroupOffsets("g")
                    .partitionsToOffsetAndMetadata()
                    .get();
            System.out.println("committed " + committed.get(PARTITION).offset());
            var ends = admin.listOffsets(Map.of(PARTITION, OffsetSpec.latest()))
                    .all()
                    .get();
            System.out.println("end " + ends.get(PARTITION).offset());
            admin.deleteConsumerGroups(List.of("g")).all().get();
            System.out.println("groups " + admin.listGroups().all().get().size());
        }
    }

    private static void write(String servers) {
        Map<String, Object> configs = Map.of("bootstrap.servers", servers, "transactional.id", "x");
        try (var producer = new KafkaProducer<>(configs, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("t", "aborted"));
            producer.flush();
            producer.abortTransaction();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>("t", "kept"));
            producer.commitTransaction();
        }
    }

    private static void read(String servers, String protocol) {
        Map<String, Object> configs = Map.of(
                "bootstrap.servers", servers,
                "group.id", "g",
                "group.protocol", protocol,
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(configs, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("t"));
            // Two records and two markers.
            while (consumer.assignment().isEmpty() || consumer.position(PARTITION) < 4) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> System.out.println("read " + record.value()));
            }
            consumer.commitSync();
        }
    }
}
