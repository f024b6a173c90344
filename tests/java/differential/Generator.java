package differential;

import static differential.Main.COMMON_VERSIONS;
import static differential.Main.edgeOdds;
import static differential.Struct.clip;
import static differential.Struct.struct;

import com.fasterxml.jackson.databind.JsonNode;
import differential.Client.Producer;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeSet;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.apache.kafka.common.Uuid;

/** Builds one step's request. Each choice has its own random stream, so that shrinking one moves no other. */
abstract class Generator {
    static final Uuid NO_TOPIC = new Uuid(7, 7);
    /** For AddPartitionsToTxn, these are the versions that only brokers send. */
    static final Map<String, Integer> FIRST_VERSION_OF_TRANSACTIONS_V2 =
            Map.of("ProduceTransactional", 12, "TxnOffsetCommit", 5, "EndTxn", 5, "AddPartitionsToTxn", 4);

    final Set<String> edges = new TreeSet<>();
    final Map<String, Integer> draws = new HashMap<>();
    final Step step;
    final Side side;
    final Client client;
    String api;
    int version;
    Request request;

    Generator(Step step, Side side) {
        this.step = step;
        this.side = side;
        client = side.clients[step.who()];
    }

    /** The generator that has built the step's request, or null if the two brokers cannot both take it. */
    static Generator play(Step step, Side side) {
        for (Generator family : List.of(
                new LogRequests(step, side),
                new TransactionRequests(step, side),
                new GroupRequests(step, side),
                new ShareRequests(step, side),
                new SecurityRequests(step, side),
                new AdminRequests(step, side))) {
            family.request = family.chooseVersion() ? family.build() : null;
            if (family.request != null) {
                return family;
            }
        }
        return null;
    }

    /** Returns false if the brokers have no version of the API in common. */
    private boolean chooseVersion() {
        api = switch (action()) {
            case "Setup" -> "CreateTopics";
            case "LogConfig", "ShareConfig" -> "IncrementalAlterConfigs";
            case "InitIdempotent" -> "InitProducerId";
            case "ProduceIdempotent", "ProduceTransactional" -> "Produce";
            default -> action();
        };
        JsonNode spec = Codec.spec(api + "Request");
        int[] common = COMMON_VERSIONS.get(spec.get("apiKey").asInt());
        if (common == null) {
            return false;
        }
        int low = common[0];
        int high = common[1];
        Integer firstOfV2 = FIRST_VERSION_OF_TRANSACTIONS_V2.get(action());
        if (step.action().endsWith("V2")) {
            low = firstOfV2;
        } else if (firstOfV2 != null && odd("version from " + firstOfV2)) {
            low = firstOfV2;
        } else if (firstOfV2 != null) {
            high = Math.min(high, firstOfV2 - 1);
        } else if (action().equals("Setup")) {
            // Later replies list every config.
            high = Math.min(high, 4);
        }
        if (api.equals("Produce") && client.sessionEpoch > 0) {
            // An older one closes the connection. Kafka would end the share session in the background.
            low = Math.max(low, 3);
        }
        if (low > high) {
            return false;
        }
        version = roll("newest", 3) == 0 ? high : low + roll("version", high - low + 1);
        return true;
    }

    /** The step's action, without the suffix that asks for transactions v2. */
    String action() {
        return step.action().replace("V2", "");
    }

    /** Returns null if the step is of another family. */
    abstract Request build();

    int roll(String label, int bound) {
        return new SplittableRandom(step.seed() + 1_000_003L * label.hashCode() + draws.merge(label, 1, Integer::sum))
                .nextInt(bound);
    }

    boolean flip(String label) {
        return roll(label, 2) == 0;
    }

    @SafeVarargs
    final <T> T pick(String label, T... options) {
        return options[roll(label, options.length)];
    }

    /** The ordinary value, or now and then one of the others. */
    @SafeVarargs
    @SuppressWarnings("varargs")
    final <T> T value(String label, T ordinary, T... others) {
        return edge(label, edgeOdds, ordinary, others);
    }

    <T> T edge(String label, int odds, T ordinary, T[] others) {
        T other = pick(label + " which", others);
        String edge = api + " " + label + (other instanceof Boolean ? "" : "=" + clip(other, 60));
        if (step.plain()
                || edgeOdds == 0
                || roll(label + " odd", odds) > 0
                || step.off().contains(edge)) {
            return ordinary;
        }
        edges.add(edge);
        return other;
    }

    boolean odd(String label) {
        return value(label, false, true);
    }

    /** One element; now and then none, or the same one twice. */
    <T> List<T> some(String label, Supplier<T> element) {
        int count = value("number of " + label, 1, 0, 2);
        return count == 0 ? List.of() : Collections.nCopies(count, element.get());
    }

    Request of(Object... fields) {
        return new Request(api, version, struct(fields));
    }

    String name(String suffix) {
        return side.prefix + suffix;
    }

    String topic() {
        return topic("t0");
    }

    String topic(String usual) {
        String choice = value("topic", usual, "missing", "missing", "bad name!", "");
        return choice.isEmpty() ? "" : name(choice);
    }

    String adminTopic() {
        return topic(pick("which topic", "t0", "t0", "t0", "t1"));
    }

    Uuid topicId(String topic) {
        return side.topicIds.getOrDefault(topic, topic.isEmpty() ? Uuid.ZERO_UUID : NO_TOPIC);
    }

    Struct topicByNameOrId(int firstVersionWithIds) {
        String topic = adminTopic();
        if (version < firstVersionWithIds) {
            return struct("Name", topic);
        }
        if (odd("name and id")) {
            return struct("Name", topic, "TopicId", topicId(topic));
        }
        return (version >= 12 || api.equals("DeleteTopics") ? flip("by id") : odd("early id"))
                ? struct("Name", null, "TopicId", topicId(topic))
                : struct("Name", topic);
    }

    /** The usual list of topics with lists of partitions. */
    List<Struct> topics(String nameField, String listField, BiFunction<String, Integer, Object> partition) {
        String topic = topic();
        List<Integer> indexes = value(
                "partitions",
                step.plain() ? List.of(0) : pick("indexes", List.of(0), List.of(0), List.of(0), List.of(0, 1)),
                List.of(),
                List.of(0, 0),
                List.of(9),
                List.of(-1),
                List.of(0, 9));
        if (odd("no topics")) {
            return List.of();
        }
        Struct entry = struct(
                nameField,
                topic,
                listField,
                indexes.stream().map(p -> partition.apply(topic, p)).toList());
        entry.put("TopicId", topicId(topic));
        return List.of(entry);
    }

    long offset(String topic, int partition) {
        long start = side.logStarts.getOrDefault(topic + partition, 0L),
                end = Math.max(start, side.logEnds.getOrDefault(topic + partition, 0L));
        return switch (value("offset", "inside", "end+1", "start-1", "-1", "-2", "max")) {
            case "inside" -> pick(
                    "where", start, start + roll("offset", 1000) % (end - start + 1), start + (end - start) / 2, end);
            case "end+1" -> end + 1;
            case "start-1" -> start - 1;
            case "-1" -> -1;
            case "-2" -> -2;
            default -> Long.MAX_VALUE;
        };
    }

    int leaderEpoch() {
        return value("leader epoch", pick("known epoch", -1, 0), 1, -2);
    }

    String transactionalId() {
        String choice = value("transactional id", "x", "unknown", "");
        return choice.isEmpty() ? "" : name(choice);
    }

    long producerId(Producer producer) {
        return odd("wrong producer id") ? 123_456_789 : producer.id;
    }

    long producerEpoch(Producer producer) {
        return Math.max(0, producer.epoch + value("epoch off by", 0, -1, 1));
    }

    /** The empty id is shared by all sequences, so it goes only where no group can come of it. */
    String group() {
        boolean shared =
                Set.of("OffsetCommit", "TxnOffsetCommit", "AddOffsetsToTxn", "ShareFetch")
                        .contains(api);
        String choice = shared ? value("group", "g", "unknown") : value("group", "g", "unknown", "");
        return choice.isEmpty() ? "" : name(choice);
    }

    String memberId() {
        return switch (value("member", "own", "unknown", "empty")) {
            case "own" -> client.memberId;
            case "unknown" -> "stranger";
            default -> "";
        };
    }

    String instanceId() {
        return switch (value("instance", "own", "none", "unknown", "the other's")) {
            case "own" -> client.instanceId;
            case "none" -> null;
            case "unknown" -> "i9";
            default -> "i" + (1 - step.who());
        };
    }

    long generation() {
        return odd("no generation") ? -1 : client.generation + value("generation off by", 0, -1, 1);
    }

    List<Struct> offsets() {
        return topics(
                "Name",
                "Partitions",
                (t, p) -> struct(
                        "PartitionIndex",
                        p,
                        "CommittedOffset",
                        value("offset", (long) roll("at", 9), -1L, -2L, Long.MAX_VALUE),
                        "CommittedLeaderEpoch",
                        value("leader epoch", -1, 0, 7, -2),
                        "CommittedMetadata",
                        value("metadata", pick("note", "", "note"), null, "m".repeat(4097), "\u00e9".repeat(4096))));
    }
}
