package coordinators;

import static coordinators.Rig.POLL;
import static coordinators.Rig.expect;
import static coordinators.Rig.thrownBy;
import static coordinators.Rig.until;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListGroupsOptions;
import org.apache.kafka.clients.admin.ListShareGroupOffsetsSpec;
import org.apache.kafka.clients.admin.SharePartitionOffsetInfo;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.GroupState;
import org.apache.kafka.common.config.ConfigResource;

/** Share groups (KIP-932), through the share consumer and the admin client. */
final class ShareGroups {
    private ShareGroups() {
    }

    static void onlyReleasedRecordsComeAgain(Rig rig) throws Exception {
        fill(rig, "ACCEPT", "RELEASE", "REJECT");
        configure(rig, "share.delivery.count.limit", "3");
        try (var consumer = join(rig, Map.of())) {
            List<String> seen = take(consumer, 5, record -> AcknowledgeType.valueOf(record.value()));
            expect(List.of("ACCEPT 1", "REJECT 1", "RELEASE 1", "RELEASE 2", "RELEASE 3"), seen);
        }
        expect(Optional.of(0L), offset(rig).lag());
    }

    static void aRenewedLockOutlastsTheFirst(Rig rig) throws Exception {
        fill(rig, "slow", "waiting");
        try (var consumer = join(rig, Map.of("share.acquire.mode", "record_limit", "max.poll.records", 1))) {
            expect(List.of("slow 1"), take(consumer, 1, record -> advance(rig, 20_000, AcknowledgeType.RENEW)));
            expect(List.of("slow 1"), take(consumer, 1, record -> advance(rig, 20_000, AcknowledgeType.ACCEPT)));
            expect(Optional.of(30_000), consumer.acquisitionLockTimeoutMs());
        }
        // As in Kafka, the start offset is that from before the last acknowledgement.
        expect(0L, offset(rig).startOffset());
        expect(Optional.of(1L), offset(rig).lag());
    }

    static void abortedRecordsAreNotShared(Rig rig) throws Exception {
        fill(rig, "plain");
        configure(rig, "share.isolation.level", "read_committed");
        try (var producer = rig.transactionalProducer()) {
            producer.beginTransaction();
            rig.send(producer, "aborted");
            producer.abortTransaction();
            producer.beginTransaction();
            rig.send(producer, "committed");
            producer.commitTransaction();
        }
        try (var consumer = join(rig, Map.of())) {
            expect(List.of("committed 1", "plain 1"), take(consumer, 2, record -> AcknowledgeType.ACCEPT));
        }
        expect(Optional.of(0L), offset(rig).lag());
    }

    static void areAdministered(Rig rig) throws Exception {
        fill(rig, "a", "b");
        String tooShort = thrownBy(() -> configure(rig, "share.record.lock.duration.ms", "1000"));
        expect("InvalidConfigurationException", tooShort);
        var resource = new ConfigResource(ConfigResource.Type.GROUP, rig.name);
        var configs = rig.admin.describeConfigs(List.of(resource)).all().get().get(resource);
        var reset = configs.get("share.auto.offset.reset");
        expect("earliest DYNAMIC_GROUP_CONFIG", reset.value() + " " + reset.source());

        var rewind = Map.of(rig.partition, 1L);
        try (var consumer = join(rig, Map.of())) {
            take(consumer, 2, record -> AcknowledgeType.ACCEPT);
            var group = rig.admin.describeShareGroups(List.of(rig.name)).all().get().get(rig.name);
            expect(GroupState.STABLE, group.groupState());
            expect(Set.of(rig.partition), group.members().iterator().next().assignment().topicPartitions());
            var refused = rig.admin.alterShareGroupOffsets(rig.name, rewind).all();
            expect("GroupNotEmptyException", thrownBy(refused::get));
        }
        rig.admin.alterShareGroupOffsets(rig.name, rewind).all().get();
        try (var consumer = join(rig, Map.of())) {
            expect(List.of("b 1"), take(consumer, 1, record -> AcknowledgeType.ACCEPT));
        }
        rig.admin.deleteShareGroupOffsets(rig.name, Set.of(rig.name)).all().get();
        expect(null, offset(rig));
        expect(true, isListed(rig));
        rig.admin.deleteShareGroups(List.of(rig.name)).all().get();
        expect(false, isListed(rig));
    }

    private static void fill(Rig rig, String... values) throws Exception {
        configure(rig, "share.auto.offset.reset", "earliest");
        try (var producer = rig.producer(Map.of())) {
            rig.send(producer, values);
        }
    }

    private static Void configure(Rig rig, String name, String value) throws Exception {
        var change = new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET);
        var group = new ConfigResource(ConfigResource.Type.GROUP, rig.name);
        return rig.admin.incrementalAlterConfigs(Map.of(group, List.of(change))).all().get();
    }

    private static KafkaShareConsumer<String, String> join(Rig rig, Map<String, Object> own) {
        var settings = rig.consumerSettings(own);
        settings.put("share.acknowledgement.mode", "explicit");
        var consumer = new KafkaShareConsumer<String, String>(settings);
        consumer.subscribe(List.of(rig.name));
        return consumer;
    }

    /** Acknowledges at least `count` deliveries, and returns each value with its delivery count, sorted. */
    private static List<String> take(KafkaShareConsumer<String, String> consumer, int count,
            Function<ConsumerRecord<String, String>, AcknowledgeType> verdict) throws Exception {
        List<String> seen = new ArrayList<>();
        until(count + " records", () -> {
            for (var record : consumer.poll(POLL)) {
                seen.add(record.value() + " " + record.deliveryCount().orElseThrow());
                consumer.acknowledge(record, verdict.apply(record));
            }
            consumer.commitSync().values().forEach(error -> expect(Optional.empty(), error));
            return seen.size() >= count;
        });
        return seen.stream().sorted().toList();
    }

    /** Takes this long over a record, by the broker's clock. */
    private static AcknowledgeType advance(Rig rig, int ms, AcknowledgeType verdict) {
        expect("nothing", thrownBy(() -> rig.lab("POST", "/clock/advance", "{\"ms\": " + ms + "}")));
        return verdict;
    }

    private static SharePartitionOffsetInfo offset(Rig rig) throws Exception {
        var offsets = rig.admin.listShareGroupOffsets(Map.of(rig.name, new ListShareGroupOffsetsSpec()));
        return offsets.partitionsToOffsetInfo(rig.name).get().get(rig.partition);
    }

    private static boolean isListed(Rig rig) throws Exception {
        var groups = rig.admin.listGroups(ListGroupsOptions.forShareGroups()).all().get();
        return groups.stream().anyMatch(group -> group.groupId().equals(rig.name));
    }
}
