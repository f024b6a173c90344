package history;

import history.History.GroupPartition;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.Set;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.ListConsumerGroupOffsetsSpec;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.GroupState;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.TopicPartition;

/** Asks the broker for its own view, during the faults and after them. */
record Observer(Run run, History history, Admin admin) {
    /** How long a partition may have no owner before its member is suspected of having missed the assignment. */
    private static final long UNOWNED_MS = 15_000;

    Map<GroupPartition, OffsetAndMetadata> committedOffsets() throws Exception {
        Map<String, ListConsumerGroupOffsetsSpec> asked = new HashMap<>();
        run.groups().forEach(group -> asked.put(group, new ListConsumerGroupOffsetsSpec()));
        Map<GroupPartition, OffsetAndMetadata> all = new HashMap<>();
        admin.listConsumerGroupOffsets(asked).all().get().forEach((group, offsets) ->
            offsets.forEach((partition, offset) -> all.put(new GroupPartition(group, partition), offset)));
        return all;
    }

    private Collection<ConsumerGroupDescription> groups() throws Exception {
        return admin.describeConsumerGroups(run.groups()).all().get().values();
    }

    /** Checks until the run ends that offsets never go back, and that no partition has two owners. */
    void watch() {
        while (run.reading) {
            try {
                checkOffsets();
                checkAssignments();
            } catch (Exception error) {
                history.failed("observer", error);
            }
            Run.sleep(500);
        }
    }

    private void checkOffsets() throws Exception {
        var floors = Map.copyOf(history.floors);
        var offsets = committedOffsets();
        history.count("observations");
        floors.forEach((key, floor) -> {
            var seen = offsets.get(key);
            if (seen != null && seen.offset() >= floor) {
                return;
            }
            // Kafka writes its markers after it has answered EndTxn. lowmark promises them first.
            boolean mayAwaitMarker = run.options.peer() != null && key.group().contains("copy");
            if (seen != null && history.mayArriveLate.contains(seen.metadata())) {
                history.count("late plain commits");
                history.floors.put(key, -1L);
            } else if (floor >= 0 && !mayAwaitMarker) {
                history.anomaly("offset-went-back", key + " from " + floor + " to " + seen);
            }
        });
        offsets.forEach((key, seen) -> history.floors.merge(key, seen.offset(), Math::max));
    }

    private void checkAssignments() throws Exception {
        for (var group : groups()) {
            Set<TopicPartition> owned = new HashSet<>();
            for (var member : group.members()) {
                for (var partition : member.assignment().topicPartitions()) {
                    if (!owned.add(partition)) {
                        history.anomaly("two-owners-described", group.groupId() + " " + partition);
                    }
                }
            }
        }
    }

    Optional<String> findOpenTransaction(List<TopicPartition> partitions) throws Exception {
        Map<TopicPartition, OffsetSpec> latest = new HashMap<>();
        partitions.forEach(partition -> latest.put(partition, OffsetSpec.latest()));
        var ends = admin.listOffsets(latest).all().get();
        var stable = admin.listOffsets(latest, new ListOffsetsOptions(IsolationLevel.READ_COMMITTED)).all().get();
        return partitions.stream()
            .filter(partition -> stable.get(partition).offset() < ends.get(partition).offset())
            .map(partition -> partition + " is stable only to " + stable.get(partition).offset())
            .findFirst();
    }

    /** Finds a group that is not stable, or has not committed all of `inputs`. */
    Optional<String> findUnfinishedGroup(Logs inputs, long sinceMs) throws Exception {
        var offsets = committedOffsets();
        for (var group : groups()) {
            var members = run.members.stream().filter(member -> member.group.equals(group.groupId())).toList();
            if (group.groupState() != GroupState.STABLE || group.members().size() != members.size()) {
                return Optional.of(group.toString());
            }
            for (var partition : Run.partitionsOf(members.get(0).topic)) {
                long owners = members.stream().filter(member -> member.tenures.containsKey(partition)).count();
                if (owners == 0 && history.nowMs() > sinceMs + UNOWNED_MS) {
                    members.forEach(member -> restartIfItMissed(partition, group, member));
                }
                if (owners != 1) {
                    return Optional.of(group.groupId() + ": " + partition + " has " + owners + " owners");
                }
                var offset = offsets.get(new GroupPartition(group.groupId(), partition));
                if (!isAtEnd(offset, inputs.of(partition))) {
                    return Optional.of(group.groupId() + " stands at " + offset + " in " + partition);
                }
            }
        }
        return Optional.empty();
    }

    private boolean isAtEnd(OffsetAndMetadata offset, NavigableMap<Long, String> log) {
        if (offset == null) {
            return log.isEmpty();
        }
        // A commit that came late may have been the last word.
        return log.ceilingKey(offset.offset()) == null || history.mayArriveLate.contains(offset.metadata());
    }

    /** KIP-848 sends an assignment once. If that answers a late heartbeat on a dead connection, it is lost. */
    private void restartIfItMissed(TopicPartition partition, ConsumerGroupDescription group, Member member) {
        boolean isOwner = group.members().stream()
            .filter(described -> described.clientId().equals(member.name))
            .anyMatch(described -> described.assignment().topicPartitions().contains(partition));
        if (isOwner && !member.restarts && member.mayHaveBeenHeld.getAsBoolean()) {
            history.count("missed assignments");
            member.restarts = true;
        }
    }
}
