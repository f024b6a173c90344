package history;

import history.History.Commit;
import history.History.GroupPartition;
import history.History.Place;
import history.History.Read;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

/** A member of "copy-STYLE" copies "in" to a topic of that name exactly once. One of "read-STYLE" reads "txn". */
final class Member implements ConsumerRebalanceListener {
    final String group;
    final String name;
    final String topic;
    /** The tenure under which it owns each of its partitions. */
    final Map<TopicPartition, String> tenures = new ConcurrentHashMap<>();
    volatile BooleanSupplier mayHaveBeenHeld;
    volatile boolean restarts;

    private final Run run;
    private final History history;
    private final String style;
    /** It is null for a member that only reads. */
    private final Transactor transactor;
    private final boolean isStatic;
    private final Map<TopicPartition, Long> lastRead = new HashMap<>();

    Member(Run run, String role, String style, int index) {
        this.run = run;
        this.history = run.history;
        this.style = style;
        group = run.prefix + role + "-" + style;
        name = role + "-" + style + "-" + index;
        topic = run.prefix + (role.equals("copy") ? "in" : "txn");
        transactor = role.equals("copy") ? new Transactor(run, name) : null;
        isStatic = index == 0 && run.options.seed() % 3 == 0;
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> tenures.put(partition, name + "/" + history.nextSerial()));
        if (!partitions.isEmpty()) {
            history.count("assignments");
            history.note(name + " got " + partitions);
        }
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        if (!partitions.isEmpty()) {
            history.note(name + " gave up " + partitions);
        }
        partitions.forEach(tenures::remove);
        partitions.forEach(lastRead::remove);
    }

    /** Joins, works for a while, and leaves or crashes, until the run ends. */
    void live(Random random) {
        while (run.reading) {
            var consumer = join(random);
            try {
                work(consumer, random);
            } catch (KafkaException | IllegalStateException error) {
                history.failed(name, error);
            }
            leave(consumer, run.faulty && random.nextInt(3) == 0);
            Run.sleep(random.nextInt(1500));
        }
        if (transactor != null) {
            transactor.crash();
        }
    }

    private KafkaConsumer<String, String> join(Random random) {
        String protocol = style.equals("mixed") ? Run.pick(random, List.of("cooperative", "consumer")) : style;
        Map<String, Object> config =
            new HashMap<>(Map.of("group.id", group, "max.poll.interval.ms", 20_000, "max.poll.records", 40));
        if (isStatic) {
            config.put("group.instance.id", name);
        }
        if (protocol.equals("consumer")) {
            config.put("group.protocol", "consumer");
        } else {
            Class<?> eager = run.options.sabotages("owners") ? EverythingToEveryone.class : RangeAssignor.class;
            Class<?> assignor = protocol.equals("eager") ? eager : CooperativeStickyAssignor.class;
            config.put("group.protocol", "classic");
            config.put("session.timeout.ms", 6000);
            config.put("heartbeat.interval.ms", 700);
            config.put("partition.assignment.strategy", List.of(assignor));
        }
        history.note(name + " starts as " + protocol);
        mayHaveBeenHeld = protocol.equals("consumer") ? history.watchHolds() : () -> false;
        restarts = false;
        var consumer = run.consumer(name, config);
        consumer.subscribe(List.of(topic), this);
        return consumer;
    }

    private void work(KafkaConsumer<String, String> consumer, Random random) {
        long leavesAtMs = history.nowMs() + 4000 + random.nextInt(40_000);
        boolean isCommitted = true;
        while (run.reading && !restarts && (!run.faulty || history.nowMs() < leavesAtMs)) {
            if (transactor != null) {
                transactor.open();
            }
            if (!isCommitted) {
                rewind(consumer);
            }
            isCommitted = pollAndCommit(consumer, random);
            Run.sleep(300);
        }
    }

    private void leave(KafkaConsumer<String, String> consumer, boolean crashes) {
        history.note(name + (crashes ? " crashes" : " closes"));
        var operation = crashes ? GroupMembershipOperation.REMAIN_IN_GROUP : GroupMembershipOperation.DEFAULT;
        onPartitionsRevoked(List.copyOf(tenures.keySet()));
        try {
            consumer.close(CloseOptions.groupMembershipOperation(operation).withTimeout(Duration.ofSeconds(2)));
        } catch (KafkaException error) {
            history.failed(name, error);
        }
    }

    private void rewind(KafkaConsumer<String, String> consumer) {
        var partitions = consumer.assignment();
        var committed = consumer.committed(partitions);
        for (var partition : partitions) {
            var offset = committed.get(partition);
            consumer.seek(partition, offset == null ? 0 : offset.offset());
        }
        lastRead.clear();
    }

    /** Returns false if the consumer has to go back to its committed offsets. */
    private boolean pollAndCommit(KafkaConsumer<String, String> consumer, Random random) {
        var records = consumer.poll(Duration.ofMillis(100));
        if (records.isEmpty()) {
            return true;
        }
        String label = name + "@" + history.nextSerial();
        boolean mayRewind = run.options.sabotages("rewind") && run.faulty && transactor == null;
        Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
        for (var record : records) {
            var place = Place.of(record);
            Long previous = lastRead.put(place.partition(), place.offset());
            history.reads.add(new Read(group, place, record.value(), previous == null ? -1 : previous));
            long next = mayRewind && random.nextInt(10) == 0 ? 0 : place.offset() + 1;
            offsets.put(place.partition(), new OffsetAndMetadata(next, record.leaderEpoch(), label));
        }
        boolean isCommitted =
            transactor == null ? commitPlainly(consumer, offsets, label) : copy(consumer, records, offsets, random);
        if (isCommitted) {
            offsets.forEach((partition, offset) ->
                history.floors.merge(new GroupPartition(group, partition), offset.offset(), Math::max));
        }
        return isCommitted;
    }

    private boolean commitPlainly(
            KafkaConsumer<String, String> consumer, Map<TopicPartition, OffsetAndMetadata> offsets, String label) {
        var wasHeld = history.watchHolds();
        try {
            commit(offsets, () -> consumer.commitSync(offsets));
            return true;
        } catch (KafkaException error) {
            history.failed(label, error);
            return false;
        } finally {
            if (wasHeld.getAsBoolean()) {
                history.mayArriveLate.add(label);
            }
        }
    }

    private boolean copy(KafkaConsumer<String, String> consumer, ConsumerRecords<String, String> records,
            Map<TopicPartition, OffsetAndMetadata> offsets, Random random) {
        var membership = consumer.groupMetadata();
        return transactor.transact(random, (id, transaction) -> {
            for (var record : records) {
                String value = record.partition() + "/" + record.offset() + " by " + id;
                transactor.write(transaction, group, (record.partition() + 1) % Run.PARTITIONS, value);
            }
            transactor.producer().flush();
            commit(offsets, () -> transactor.producer().sendOffsetsToTransaction(offsets, membership));
        });
    }

    private void commit(Map<TopicPartition, OffsetAndMetadata> offsets, Runnable request) {
        var owned = Map.copyOf(tenures);
        long startMs = history.nowMs();
        request.run();
        history.count("commits");
        offsets.forEach((partition, offset) -> {
            history.note(offset.metadata() + " sent offset " + partition + " " + offset.offset());
            if (owned.containsKey(partition)) {
                history.commits
                    .computeIfAbsent(new GroupPartition(group, partition), unused -> new ConcurrentLinkedQueue<>())
                    .add(new Commit(owned.get(partition), startMs, history.nowMs()));
            }
        });
    }
}
