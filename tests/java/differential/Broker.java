package differential;

import static differential.Main.NAMES;
import static differential.Main.RUN;
import static differential.Struct.errors;
import static differential.Struct.struct;

import java.io.Closeable;
import java.io.IOException;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import org.apache.kafka.common.protocol.Errors;

/** A worker's own connection to a broker, for requests that are not compared. */
final class Broker implements Closeable {
    static final Set<Errors> NOT_READY = EnumSet.of(
            Errors.COORDINATOR_LOAD_IN_PROGRESS,
            Errors.COORDINATOR_NOT_AVAILABLE,
            Errors.NOT_COORDINATOR,
            Errors.CONCURRENT_TRANSACTIONS,
            Errors.NOT_LEADER_OR_FOLLOWER);

    final String address, marker = RUN + "-marker-" + NAMES.incrementAndGet();
    final Link link;
    long marks = 1_000_000;

    Broker(String address) throws Exception {
        this.address = address;
        link = new Link(address);
        ask("CreateTopics", 4, "Topics", List.of(struct("Name", marker, "NumPartitions", 1, "ReplicationFactor", 1)));
        for (int i = 0; i < 16; i++) { // Loads the coordinators; the ids are spread over their partitions.
            String id = "differential-" + i;
            await("the coordinators", () -> errors(List.of(
                            ask("FindCoordinator", 1, "Key", id),
                            ask("FindCoordinator", 1, "Key", id, "KeyType", 1),
                            ask("OffsetFetch", 3, "GroupId", id),
                            ask("InitProducerId", 1, "TransactionalId", null),
                            ask("DescribeTransactions", 0, "TransactionalIds", List.of(id))))
                    .stream()
                    .noneMatch(NOT_READY::contains));
        }
        List<Struct> start = List.of(struct("TopicName", marker, "Partitions", List.of(struct())));
        await(
                "the share coordinator",
                () -> errors(ask("AlterShareGroupOffsets", 0, "GroupId", marker, "Topics", start)).isEmpty());
    }

    Struct ask(String api, int version, Object... fields) throws IOException {
        Struct reply = link.call(new Request(api, version, struct(fields)));
        if (reply.containsKey("Outcome")) {
            throw new IOException(address + ", " + api + ": " + reply);
        }
        return reply;
    }

    /** Kafka applies metadata after it has answered, and in order: once two later changes show, ours is in force. */
    void awaitMetadata() throws Exception {
        for (int i = 0; i < 2; i++) {
            String value = Long.toString(++marks);
            ask(
                    "IncrementalAlterConfigs",
                    0,
                    "Resources",
                    List.of(struct(
                            "ResourceType",
                            2,
                            "ResourceName",
                            marker,
                            "Configs",
                            List.of(struct("Name", "retention.ms", "Value", value)))));
            await("a config change", () -> ask(
                            "DescribeConfigs",
                            1,
                            "Resources",
                            List.of(struct(
                                    "ResourceType",
                                    2,
                                    "ResourceName",
                                    marker,
                                    "ConfigurationKeys",
                                    List.of("retention.ms"))))
                    .toString()
                    .contains(value));
        }
    }

    void await(String what, Callable<Boolean> condition) throws Exception {
        for (long end = System.currentTimeMillis() + 60_000; !condition.call(); Thread.sleep(3)) {
            if (System.currentTimeMillis() > end) {
                throw new IOException(address + ": gave up waiting for " + what);
            }
        }
    }

    public void close() throws IOException {
        ask("DeleteTopics", 4, "TopicNames", List.of(marker), "TimeoutMs", 30_000);
        link.close();
    }
}
