package differential;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeMap;

/** A sequence plays the start of the opening (ACTION or ACTION/WHO), then draws from the actions (ACTION*WEIGHT). */
record Profile(String opening, String actions) {
    static final Map<String, Profile> PROFILES = new TreeMap<>(Map.ofEntries(
            profile(
                    "log",
                    "Produce Produce Produce",
                    "Produce*8 Fetch*7 ListOffsets*6 DeleteRecords*3 OffsetForLeaderEpoch*2 LogConfig*2"
                            + " DescribeLogDirs Metadata"),
            profile(
                    "idempotent",
                    "InitIdempotent ProduceIdempotent ProduceIdempotent",
                    "InitIdempotent*2 ProduceIdempotent*12 Fetch*2 DeleteRecords*2 DescribeProducers*2"
                            + " ListOffsets"),
            profile(
                    "transactions",
                    "InitProducerId AddPartitionsToTxn ProduceTransactional AddOffsetsToTxn TxnOffsetCommit",
                    "InitProducerId*3 AddPartitionsToTxn*6 ProduceTransactional*7 AddOffsetsToTxn*3"
                            + " TxnOffsetCommit*3 EndTxn*6 Fetch*4 ListOffsets*2 OffsetFetch*3 DescribeTransactions*2"
                            + " ListTransactions*2 DescribeProducers*2 Produce DeleteRecords ProduceIdempotent"
                            + " OffsetCommit OffsetDelete DeleteGroups"),
            profile(
                    "transactions-v2",
                    "InitProducerId ProduceTransactionalV2 TxnOffsetCommitV2",
                    "InitProducerId*2 ProduceTransactionalV2*8 TxnOffsetCommitV2*3 EndTxnV2*6 Fetch*4"
                            + " ListOffsets*2 OffsetFetch*3 DescribeTransactions*2 ListTransactions"
                            + " DescribeProducers*2"),
            profile(
                    "offsets",
                    "OffsetCommit",
                    "OffsetCommit*6 OffsetFetch*7 OffsetDelete*3 DeleteGroups*2 DescribeGroups*2 ListGroups*2"
                            + " FindCoordinator*2 ConsumerGroupDescribe DeleteTopics Setup"),
            profile(
                    "classic",
                    "JoinGroup JoinGroup SyncGroup JoinGroup/1 JoinGroup/1 JoinGroup SyncGroup SyncGroup/1",
                    "JoinGroup*8 SyncGroup*6 Heartbeat*4 LeaveGroup*2 OffsetCommit*3 OffsetFetch"
                            + " DescribeGroups*3 ListGroups OffsetDelete DeleteGroups"),
            profile(
                    "consumer",
                    "ConsumerGroupHeartbeat ConsumerGroupHeartbeat ConsumerGroupHeartbeat/1",
                    "ConsumerGroupHeartbeat*14 ConsumerGroupDescribe*3 OffsetCommit*3 OffsetFetch*2"
                            + " DescribeGroups ListGroups OffsetDelete DeleteGroups CreatePartitions"),
            profile(
                    "mixed",
                    "JoinGroup JoinGroup SyncGroup ConsumerGroupHeartbeat/1 InitProducerId AddOffsetsToTxn",
                    "JoinGroup/0*5 SyncGroup/0*4 Heartbeat/0*3 LeaveGroup/0 ConsumerGroupHeartbeat/1*7"
                            + " ConsumerGroupDescribe*2 DescribeGroups*2 ListGroups OffsetCommit*2 TxnOffsetCommit*2"),
            profile(
                    "admin",
                    "",
                    "CreateTopics*6 DeleteTopics*2 CreatePartitions*3 Metadata*4 DescribeTopicPartitions*2"
                            + " DescribeConfigs*5 AlterConfigs*3 IncrementalAlterConfigs*7 DescribeCluster ElectLeaders"
                            + " ListPartitionReassignments DescribeLogDirs ListConfigResources"
                            + " AlterPartitionReassignments"),
            profile(
                    "share",
                    "ShareConfig Produce Produce ShareGroupHeartbeat ShareFetch ShareGroupHeartbeat/1",
                    "Produce*6 ShareFetch*12 ShareAcknowledge*5 ShareGroupHeartbeat*3 ShareGroupDescribe"
                            + " DescribeShareGroupOffsets*2 DeleteRecords ShareConfig"),
            profile(
                    "share-admin",
                    "ShareConfig Produce AlterShareGroupOffsets",
                    "ShareGroupHeartbeat*5 ShareGroupDescribe*2 DescribeShareGroupOffsets*4"
                            + " AlterShareGroupOffsets*3 DeleteShareGroupOffsets*2 DeleteGroups*2 ListGroups"
                            + " DescribeGroups ConsumerGroupDescribe OffsetCommit OffsetFetch OffsetDelete Produce"),
            profile(
                    "share-transactions",
                    "ShareConfig InitProducerId ProduceTransactionalV2 ShareGroupHeartbeat ShareFetch",
                    "ProduceTransactionalV2*5 EndTxnV2*4 Produce ShareFetch*8 ShareAcknowledge*2"
                            + " DescribeShareGroupOffsets*2"),
            profile(
                    "security",
                    "CreateAcls AlterClientQuotas AlterUserScramCredentials",
                    "CreateAcls*3 DescribeAcls*2 DeleteAcls AlterClientQuotas*3 DescribeClientQuotas*3"
                            + " AlterUserScramCredentials*2 DescribeUserScramCredentials*2")));

    static Map.Entry<String, Profile> profile(String name, String opening, String actions) {
        return Map.entry(name, new Profile(opening, actions));
    }

    static List<Step> sequence(String profile, SplittableRandom random) {
        List<Step> steps = new ArrayList<>();
        String[] opening = ("Setup " + PROFILES.get(profile).opening).split(" ");
        int played = random.nextBoolean() ? opening.length : 1 + random.nextInt(opening.length);
        for (int i = 0; i < played; i++) {
            steps.add(step(opening[i], 0, random.nextLong(), true));
        }
        List<String> bag = new ArrayList<>();
        for (String action : PROFILES.get(profile).actions.split(" ")) {
            String[] parts = action.split("\\*");
            bag.addAll(Collections.nCopies(parts.length > 1 ? Integer.parseInt(parts[1]) : 1, parts[0]));
        }
        int secondOdds = Set.of("classic", "consumer", "share").contains(profile) ? 2 : 7;
        for (int n = 10 + random.nextInt(20); n > 0; n--) {
            steps.add(step(
                    bag.get(random.nextInt(bag.size())),
                    random.nextInt(secondOdds) == 0 ? 1 : 0,
                    random.nextLong(),
                    false));
        }
        if (Main.acls) {
            steps.add(played + random.nextInt(5), step("Restrict", 0, random.nextLong(), true));
        }
        return steps;
    }

    static Step step(String action, int who, long seed, boolean plain) {
        String[] parts = action.split("/");
        return new Step(parts[0], parts.length > 1 ? Integer.parseInt(parts[1]) : who, seed, plain, Set.of());
    }
}
