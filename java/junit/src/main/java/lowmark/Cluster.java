package lowmark;

import java.util.List;

/** The brokers, the coordinator and the clock. */
public record Cluster(
        String clusterId, String version, List<Node> brokers, Integer coordinator, long nowMs, long advanceMs) {

    public record Node(int id, String address, boolean up) {}
}
