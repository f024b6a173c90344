package history;

import history.History.Place;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** What the threads of one run share: its phase, its history, and the way to make a client. */
final class Run {
    static final int PARTITIONS = 4;
    /** In a "mixed" group each new member draws its protocol, so the group migrates back and forth. */
    static final List<String> STYLES = List.of("eager", "cooperative", "consumer", "mixed");
    private static final int REQUEST_TIMEOUT_MS = 2500;

    final Options options;
    final History history;
    /** It begins every name, so that runs against one peer do not meet. */
    final String prefix;
    final List<Member> members = new ArrayList<>();
    volatile boolean faulty = true;
    volatile boolean writing = true;
    volatile boolean reading = true;
    private final String bootstrap;

    Run(Options options, History history, String bootstrap) {
        this.options = options;
        this.history = history;
        this.bootstrap = bootstrap;
        prefix = options.peer() == null ? "" : "h" + System.currentTimeMillis() + "-";
    }

    static void sleep(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static <T> T pick(Random random, List<T> from) {
        return from.get(random.nextInt(from.size()));
    }

    static List<TopicPartition> partitionsOf(String topic) {
        return IntStream.range(0, PARTITIONS).mapToObj(index -> new TopicPartition(topic, index)).toList();
    }

    Thread spawn(String name, Consumer<Random> work) {
        Thread thread = new Thread(() -> work.accept(new Random(options.seed() * 1_000_003 + name.hashCode())), name);
        thread.setDaemon(true);
        thread.setUncaughtExceptionHandler((unused, error) -> {
            error.printStackTrace();
            history.anomaly("checker-crashed", name + ": " + error);
        });
        thread.start();
        return thread;
    }

    List<String> groups() {
        return members.stream().map(member -> member.group).distinct().toList();
    }

    Map<String, Object> config(String clientId, Map<String, Object> own) {
        Map<String, Object> config = new HashMap<>(own);
        config.put("bootstrap.servers", bootstrap);
        config.put("client.id", clientId);
        config.put("request.timeout.ms", REQUEST_TIMEOUT_MS);
        config.put("reconnect.backoff.max.ms", 500);
        config.put("retry.backoff.max.ms", 500);
        config.put("enable.metrics.push", false);
        config.put("metric.reporters", "");
        return config;
    }

    KafkaProducer<String, String> producer(String name, Map<String, Object> own) {
        var config = config(name, own);
        config.put("delivery.timeout.ms", 10_000);
        config.put("max.block.ms", 8000);
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    KafkaConsumer<String, String> consumer(String name, Map<String, Object> own) {
        var config = config(name, own);
        config.putIfAbsent("isolation.level", options.sabotages("uncommitted") ? "read_uncommitted" : "read_committed");
        config.put("enable.auto.commit", false);
        config.put("auto.offset.reset", "earliest");
        config.put("default.api.timeout.ms", 8000);
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    void send(KafkaProducer<String, String> producer, String topic, int partition, String value) {
        history.sent.add(value);
        producer.send(new ProducerRecord<>(topic, partition, null, value), (placed, error) -> {
            if (error == null) {
                history.acknowledged.put(value, new Place(new TopicPartition(topic, partition), placed.offset()));
            } else {
                history.failed("send " + value, error);
            }
        });
    }

    /** Writes to the topic "in" with an idempotent producer. */
    void writePlainly(String name, Random random) {
        try (var producer = producer(name, Map.of("enable.idempotence", !options.sabotages("idempotence")))) {
            for (int i = 0; writing; i++) {
                try {
                    send(producer, prefix + "in", random.nextInt(PARTITIONS), name + ":" + i);
                } catch (KafkaException error) {
                    history.failed(name, error);
                }
                sleep(120);
            }
        }
    }
}
