package coordinators;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** One case's view of the broker. Its topic, its group and its transactional id all have the case's name. */
final class Rig implements AutoCloseable {
    static final Duration POLL = Duration.ofMillis(50);
    private static final Duration PATIENCE = Duration.ofSeconds(60);
    private static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    final String name;
    final TopicPartition partition;
    final Admin admin;
    private final String kafka;
    private final String lab;

    Rig(String kafka, String lab, String name) throws ExecutionException, InterruptedException {
        this.kafka = kafka;
        this.lab = lab;
        this.name = name;
        partition = new TopicPartition(name, 0);
        admin = Admin.create(Map.of("bootstrap.servers", kafka));
        admin.createTopics(List.of(new NewTopic(name, 1, (short) 1))).all().get();
    }

    KafkaProducer<String, String> producer(Map<String, Object> own) {
        var settings = new HashMap<>(own);
        settings.put("bootstrap.servers", kafka);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    KafkaProducer<String, String> transactionalProducer() {
        var producer = producer(Map.of("transactional.id", name));
        producer.initTransactions();
        return producer;
    }

    void send(KafkaProducer<String, String> producer, String... values) throws Exception {
        for (String value : values) {
            producer.send(new ProducerRecord<>(name, value)).get();
        }
    }

    Map<String, Object> consumerSettings(Map<String, Object> own) {
        var settings = new HashMap<>(own);
        settings.put("bootstrap.servers", kafka);
        settings.put("group.id", name);
        settings.put("fetch.max.wait.ms", 50);
        settings.put("key.deserializer", StringDeserializer.class);
        settings.put("value.deserializer", StringDeserializer.class);
        return settings;
    }

    /** Calls the admin API, which must succeed, and returns its reply. */
    String lab(String method, String path, String body) throws IOException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(lab + "/v1" + path))
            .method(method, HttpRequest.BodyPublishers.ofString(body));
        var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() >= 300) {
            throw new AssertionError(path + ": " + response.body());
        }
        return response.body();
    }

    static void until(String what, Callable<Boolean> attempt) throws Exception {
        Instant deadline = Instant.now().plus(PATIENCE);
        while (!attempt.call()) {
            if (Instant.now().isAfter(deadline)) {
                throw new AssertionError("gave up waiting for " + what);
            }
        }
    }

    static void expect(Object wanted, Object found) {
        if (!Objects.equals(wanted, found)) {
            throw new AssertionError("wanted " + wanted + ", found " + found);
        }
    }

    /** The simple name of the innermost exception that the action throws, or "nothing". */
    static String thrownBy(Callable<?> action) {
        try {
            action.call();
            return "nothing";
        } catch (Exception thrown) {
            Throwable cause = thrown;
            while (cause.getCause() != null) {
                cause = cause.getCause();
            }
            return cause.getClass().getSimpleName();
        }
    }

    @Override
    public void close() {
        admin.close();
    }
}
