package history;

import history.History.Place;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.apache.kafka.common.TopicPartition;

/** The values in some partitions, by offset. */
record Logs(Map<TopicPartition, NavigableMap<Long, String>> partitions) {
    private static final long PATIENCE_MS = 75_000;

    static Logs read(Run run, List<TopicPartition> partitions, String isolation) {
        var logs = new Logs(new HashMap<>());
        partitions.forEach(partition -> logs.partitions.put(partition, new TreeMap<>()));
        long deadlineMs = run.history.nowMs() + PATIENCE_MS;
        try (var consumer = run.consumer("final", Map.of("isolation.level", isolation, "fetch.max.wait.ms", 50))) {
            consumer.assign(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                if (run.history.nowMs() > deadlineMs) {
                    throw new IllegalStateException("the last read does not reach the end");
                }
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    logs.of(Place.of(record).partition()).put(record.offset(), record.value());
                }
            }
        }
        return logs;
    }

    NavigableMap<Long, String> of(TopicPartition partition) {
        return partitions.get(partition);
    }

    String at(Place place) {
        return of(place.partition()).get(place.offset());
    }
}
