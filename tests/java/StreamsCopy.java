import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/**
 * Copies each value of the topic "in" to "out" exactly once, through a repartition topic and a state store. A value
 * that the store sees twice comes out doubled.
 *
 * <p>The arguments are the bootstrap servers and a folder for state. It runs until it is killed.
 */
public final class StreamsCopy {
    private StreamsCopy() {}

    public static void main(String[] args) {
        Properties configs = new Properties();
        configs.put("bootstrap.servers", args[0]);
        configs.put("state.dir", args[1]);
        configs.put("application.id", "workers");
        configs.put("processing.guarantee", "exactly_once_v2");
        configs.put("commit.interval.ms", 50);
        configs.put("statestore.cache.max.bytes", 0);
        configs.put("transaction.timeout.ms", 60_000);
        configs.put("default.key.serde", Serdes.StringSerde.class);
        configs.put("default.value.serde", Serdes.StringSerde.class);

        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("in")
                .groupBy((key, value) -> value)
                .reduce(String::concat, Materialized.as(Stores.inMemoryKeyValueStore("seen")))
                .toStream()
                .to("out");
        KafkaStreams streams = new KafkaStreams(builder.build(), configs);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            return StreamThreadExceptionResponse.REPLACE_THREAD;
        });
        streams.start();
    }
}
