package differential;

import static differential.Broker.NOT_READY;
import static differential.Codec.bytes;
import static differential.Struct.clip;
import static differential.Struct.errors;
import static differential.Struct.struct;

import java.io.Closeable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.record.internal.MemoryRecords;

/** One broker, and what a sequence has learnt from it. */
final class Side implements Closeable {
    /** Records are stamped from here on: recent enough to be retained, and old enough to tell from "now". */
    static final long T0 = System.currentTimeMillis() - 3 * 3_600_000;

    static final Set<String> METADATA_WRITES = Set.of(
            "CreateTopics",
            "DeleteTopics",
            "CreatePartitions",
            "AlterConfigs",
            "IncrementalAlterConfigs",
            "Metadata",
            "CreateAcls",
            "DeleteAcls",
            "AlterClientQuotas",
            "AlterUserScramCredentials");
    static final Set<String> UNCOMPARED = Set.of(
            "ErrorMessage", "AcknowledgeErrorMessage", "BatchIndexErrorMessage", "Documentation", "ThrottleTimeMs");
    static final Set<String> LOCAL = Set.of(
            "Host",
            "ClientHost",
            "Port",
            "ClusterId",
            "LogDir",
            "TotalBytes",
            "UsableBytes",
            "SessionId",
            "CoordinatorEpoch");
    final Broker broker;
    final String prefix;
    final Guest guest;
    /** It scales the waits for what Kafka does in the background. */
    final int slowness;

    final Client[] clients = {new Client(), new Client()};
    final Link[] links = new Link[2];
    /** A deleted topic keeps its entry, so that a stale id is sent. */
    final Map<String, Uuid> topicIds = new HashMap<>();

    final Set<String> liveTopics = new HashSet<>();
    final Map<String, Long> logEnds = new HashMap<>(), logStarts = new HashMap<>();
    final Map<Object, String> aliases = new HashMap<>();

    Side(Broker broker, String prefix, int slowness) throws Exception {
        this.broker = broker;
        this.prefix = prefix;
        this.slowness = slowness;
        guest = new Guest(broker, prefix + "guest");
        if (Main.acls) {
            guest.allowOnly(Guest.everything());
        }
    }

    /** The principal of the ACLs that the sequence's own requests create. */
    String bystander() {
        return "User:" + prefix + "u";
    }

    Struct exchange(int who, Request request) throws Exception {
        Struct reply;
        for (int tries = 0; ; Thread.sleep(5L * tries)) {
            if (links[who] == null || links[who].socket.isClosed()) {
                links[who] = new Link(broker.address, "c" + who, guest.name());
            }
            reply = links[who].call(request);
            if (++tries == 10 || errors(reply).stream().noneMatch(NOT_READY::contains)) {
                break;
            }
        }
        if (METADATA_WRITES.contains(request.api())) {
            if (request.api().equals("Metadata") && !errors(reply).isEmpty()) {
                // It may create topics, which Kafka does after it has answered.
                Thread.sleep(100);
            }
            broker.awaitMetadata();
            learnTopics();
        }
        if (Set.of("EndTxn", "InitProducerId").contains(request.api())
                && request.body().get("TransactionalId") instanceof String id) {
            broker.await("markers", () -> !broker.ask("DescribeTransactions", 0, "TransactionalIds", List.of(id))
                    .toString()
                    .contains("Prepare"));
        }
        return digest(request, reply);
    }

    void park(int who, Request request) throws IOException {
        Client client = clients[who];
        if (client.link == null || client.link.socket.isClosed()) {
            client.link = new Link(broker.address, "c" + who, guest.name());
        }
        client.link.send(request);
        client.waiting = request;
    }

    Struct unpark(int who, int patienceMs) throws IOException {
        Client client = clients[who];
        Request request = client.waiting;
        client.waiting = null;
        return digest(
                request, client.link.ready(patienceMs) ? client.link.receive(request) : struct("Outcome", "waits"));
    }

    Struct digest(Request request, Struct reply) {
        if (!reply.containsKey("Outcome")) {
            request.learn().accept(reply);
        }
        return (Struct) normalise("", reply);
    }

    void learnTopics() throws IOException {
        liveTopics.clear();
        List<Struct> names = Stream.of("t0", "t1", "missing", "t.2", "t_2")
                .map(name -> struct("Name", prefix + name))
                .toList();
        for (Struct topic : broker.ask("Metadata", 10, "Topics", names, "AllowAutoTopicCreation", false)
                .list("Topics")) {
            if (!errors(topic).isEmpty()) {
                continue;
            }
            liveTopics.add(topic.str("Name"));
            topicIds.put(topic.str("Name"), (Uuid) topic.get("TopicId"));
            alias(topic.get("TopicId"), "id-of-" + topic.str("Name").replace(prefix, ""));
        }
    }

    String alias(Object id, String family) {
        return aliases.computeIfAbsent(
                id,
                k -> family + "#"
                        + aliases.values().stream()
                                .filter(v -> v.startsWith(family + "#"))
                                .count());
    }

    String show(Request request) {
        Codec codec = new Codec(request.api() + "Request", request.version());
        return clip(normalise("", codec.inVersion(codec.spec, request.body())), 700);
    }

    /** Replaces ids by names in order of appearance, drops what belongs to other sequences, and sorts lists. */
    Object normalise(String field, Object value) {
        if (value instanceof Struct struct) {
            Struct result = struct();
            struct.forEach((name, v) -> {
                if (!UNCOMPARED.contains(name)) {
                    result.put(name, normalise(name, v));
                }
            });
            boolean anyWillDo = field.equals("TopicPartitions") && struct.containsKey("TopicId")
                    || "__consumer_offsets".equals(struct.get("Topic"));
            if (anyWillDo) {
                result.put("Partitions", (long) struct.list("Partitions").size());
            }
            return result;
        }
        if (value instanceof List<?> list) {
            return list.stream()
                    .filter(v -> !foreign(field, v))
                    .map(v -> normalise(field, v))
                    .sorted(Comparator.comparing(String::valueOf))
                    .toList();
        }
        if (value instanceof Uuid id) {
            return id.equals(Uuid.ZERO_UUID)
                    ? "zero"
                    : id.equals(Generator.NO_TOPIC) ? "no-such-id" : aliases.getOrDefault(id, "new-id");
        }
        if (value instanceof byte[] bytes) {
            return normalise("", field.equals("Records") ? batches(bytes) : embedded(field, bytes));
        }
        if (value instanceof Number number) {
            long n = number.longValue();
            if (LOCAL.contains(field) && n > 0 || field.equals("CoordinatorEpoch") && n == 0) {
                return "set";
            }
            if (field.endsWith("ProducerId") && n >= 0) {
                return alias(n, "pid");
            }
            if (field.contains("Time") && Math.abs(n - T0) < 600_000) {
                return "T0+" + (n - T0);
            }
            if (field.contains("Time") && Math.abs(n - System.currentTimeMillis()) < 600_000) {
                return "now";
            }
            return n;
        }
        if (value instanceof String text && !text.isEmpty()) {
            if (LOCAL.contains(field)) {
                return "set";
            }
            if (Set.of("MemberId", "Leader").contains(field) && text.length() >= 22) {
                return alias(text, "member");
            }
            return text.replace(prefix, "");
        }
        return value;
    }

    boolean foreign(String list, Object element) {
        return Set.of("Topics", "Groups", "TransactionStates", "ConfigResources")
                        .contains(list)
                && element instanceof Struct s
                && Stream.of("Name", "GroupId", "TransactionalId", "ResourceName")
                        .map(s::get)
                        .anyMatch(v -> v instanceof String name && !name.isEmpty() && !name.startsWith(prefix));
    }

    static Object embedded(String field, byte[] bytes) {
        if (bytes.length < 6) {
            return HexFormat.of().formatHex(bytes);
        }
        ByteBuffer in = ByteBuffer.wrap(bytes);
        int version = in.getShort();
        Struct body = new Codec(
                        "ConsumerProtocol" + (field.endsWith("Assignment") ? "Assignment" : "Subscription"), version)
                .decode(in);
        for (String name : List.of("AssignedPartitions", "OwnedPartitions")) {
            for (Struct topic : body.list(name)) {
                topic.put("Partitions", ((List<?>) topic.get("Partitions")).size());
            }
        }
        body.put("Version", version);
        return body;
    }

    static List<Struct> batches(byte[] bytes) {
        List<Struct> result = new ArrayList<>();
        for (var batch : MemoryRecords.readableRecords(ByteBuffer.wrap(bytes)).batches()) {
            List<Struct> records = new ArrayList<>();
            for (var record : batch) {
                String value =
                        batch.isControlBatch() ? "marker" : hex(record.value()); // It holds the coordinator's epoch.
                records.add(struct(
                        "Index",
                        record.offset(),
                        "Timestamp",
                        record.timestamp(),
                        "Content",
                        hex(record.key()) + ":" + value + ":" + record.headers().length));
            }
            result.add(struct(
                    "Base",
                    batch.baseOffset(),
                    "Last",
                    batch.lastOffset(),
                    "Codec",
                    batch.compressionType().name,
                    "Flags",
                    (batch.isControlBatch() ? "control " : "")
                            + (batch.isTransactional() ? "txn " : "")
                            + batch.timestampType(),
                    "ProducerId",
                    batch.producerId(),
                    "Epoch",
                    batch.producerEpoch(),
                    "Sequence",
                    batch.baseSequence(),
                    "LeaderEpoch",
                    batch.partitionLeaderEpoch(),
                    "MaxTimestamp",
                    batch.maxTimestamp(),
                    "Valid",
                    batch.isValid(),
                    "Entries",
                    records));
        }
        return result;
    }

    static String hex(ByteBuffer buffer) {
        return buffer == null ? "null" : clip(HexFormat.of().formatHex(bytes(buffer)), 40);
    }

    public void close() throws IOException {
        for (Link link : new Link[] {links[0], links[1], clients[0].link, clients[1].link}) {
            if (link != null) {
                link.close();
            }
        }
        if (Main.acls) {
            Guest.deleteAcls(broker, "User:" + guest.name());
            Guest.deleteAcls(broker, bystander());
        }
        if (!liveTopics.isEmpty()) {
            broker.ask("DeleteTopics", 4, "TopicNames", List.copyOf(liveTopics), "TimeoutMs", 30_000);
        }
    }
}
