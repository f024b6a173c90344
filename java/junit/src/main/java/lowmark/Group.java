package lowmark;

import java.util.List;

/**
 * A consumer group.
 *
 * @param lag how many records it has yet to commit, in all of {@code partitions}
 * @param partitions those that a member is assigned, or that have a committed offset
 */
public record Group(
        String id,
        String type,
        String state,
        int generation,
        List<Member> members,
        long lag,
        List<Partition> partitions) {

    public record Member(String id, String clientId) {}

    /** {@code committed} and {@code memberId} are null if there is none. */
    public record Partition(
            String topic,
            int partition,
            Long committed,
            long startOffset,
            long endOffset,
            long lag,
            String memberId) {}

    public record Offset(String topic, int partition, long offset) {}
}
