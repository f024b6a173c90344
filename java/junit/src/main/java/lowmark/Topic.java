package lowmark;

import java.util.List;
import java.util.Map;

/** A topic, with the configs that were set on it. */
public record Topic(String name, String id, boolean internal, Map<String, String> configs, List<Partition> partitions) {

    /** {@code leader} is null while every replica is down. */
    public record Partition(
            int partition,
            Integer leader,
            int leaderEpoch,
            List<Integer> replicas,
            long startOffset,
            long lastStableOffset,
            long highWatermark,
            long endOffset,
            long sizeBytes) {}
}
