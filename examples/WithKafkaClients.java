import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetOutOfRangeException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A client for {@code lowmark lab run}, on Apache Kafka's own. Each argument is a config, as KEY=VALUE. */
public final class WithKafkaClients {
    private static final String TOPIC = System.getenv("LAB_TOPIC");
    private static final int COUNT = Integer.parseInt(System.getenv("LAB_COUNT"));

    private WithKafkaClients() {
    }

    public static void main(String[] arguments) throws ExecutionException, InterruptedException {
        var config = new Properties();
        config.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            config.put(pair[0], pair[1]);
        }
        if (System.getenv("LAB_ROLE").equals("consume")) {
            consume(config);
        } else if (System.getenv("LAB_TRANSACTIONAL_ID") != null) {
            transact(config, Integer.parseInt(System.getenv("LAB_TRANSACTION_SIZE")));
        } else {
            produce(config);
        }
    }

    private static void consume(Properties config) {
        config.put("group.id", System.getenv("LAB_GROUP"));
        config.put("auto.offset.reset", System.getenv("LAB_RESET"));
        config.put("isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(TOPIC));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(record.partition() + " " + record.offset());
                }
            }
        } catch (OffsetOutOfRangeException error) {
            System.out.println("ERROR offset_out_of_range");
        }
    }

    private static KafkaProducer<String, String> newProducer(Properties config) {
        config.putIfAbsent("request.timeout.ms", "10000");
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    private static void produce(Properties config) throws ExecutionException, InterruptedException {
        try (var producer = newProducer(config)) {
            var sent = new ArrayList<Future<RecordMetadata>>();
            for (int value = 0; value < COUNT; value++) {
                sent.add(producer.send(new ProducerRecord<>(TOPIC, String.valueOf(value))));
            }
            for (int value = 0; value < COUNT; value++) {
                sent.get(value).get();
                System.out.println(value);
            }
        }
    }

    private static void transact(Properties config, int size) {
        config.put("transactional.id", System.getenv("LAB_TRANSACTIONAL_ID"));
        try (var producer = newProducer(config)) {
            producer.initTransactions();
            int committed = 0;
            while (committed < COUNT) {
                int end = Math.min(committed + size, COUNT);
                producer.beginTransaction();
                try {
                    for (int value = committed; value < end; value++) {
                        producer.send(new ProducerRecord<>(TOPIC, String.valueOf(value)));
                    }
                    producer.commitTransaction();
                } catch (KafkaException error) {
                    // After a fatal error this throws too, and ends the program.
                    producer.abortTransaction();
                    continue;
                }
                while (committed < end) {
                    System.out.println(committed++);
                }
            }
        }
    }
}
