package differential;

import static differential.Struct.errors;
import static differential.Struct.struct;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.kafka.common.protocol.Errors;

/**
 * The requests of share groups.
 *
 * <p>Kafka prepares each share-partition in the background. It assigns one only afterwards, under a further epoch, so
 * a heartbeat is repeated until it has an assignment, and epochs are not compared. A fetch names one partition, since
 * two would race. It releases no records, since Kafka may still be storing that when it reads. Runs of acquired records
 * are joined before they are compared.
 *
 * <p>Kafka spends a fetch on finding that the log start has moved, so an empty one is then repeated. It also counts
 * aborted records towards a fetch's limit, so a fetch among transactions asks for all.
 */
final class ShareRequests extends Generator {
    static final int OPEN = 0, CLOSE = -1;
    static final int ACCEPT = 1, RELEASE = 2, REJECT = 3, RENEW = 4;
    static final Set<Errors> SESSION_ERRORS =
            Set.of(Errors.SHARE_SESSION_NOT_FOUND, Errors.INVALID_SHARE_SESSION_EPOCH);
    static final String[] ODD_CONFIGS = {
        "share.auto.offset.reset=by_duration:PT4H",
        "share.auto.offset.reset=by_duration:PT1H",
        "share.auto.offset.reset=none",
        "share.delivery.count.limit=1",
        "share.isolation.level=serializable",
        "share.record.lock.duration.ms=1",
        "share.renew.acknowledge.enable=false",
        "share.heartbeat.interval.ms=6000",
        "no.such.config=1"
    };

    ShareRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "ShareConfig" -> configure();
            case "ShareGroupHeartbeat" -> heartbeat();
            case "ShareFetch" -> fetch();
            case "ShareAcknowledge" -> acknowledge();
            case "ShareGroupDescribe" -> describe();
            case "DescribeShareGroupOffsets" -> of(
                    "Groups",
                    some(
                            "groups",
                            () -> struct(
                                    "GroupId",
                                    group(),
                                    "Topics",
                                    flip("all") ? null : topics("TopicName", "Partitions", (t, p) -> p))));
            case "AlterShareGroupOffsets" -> of(
                    "GroupId",
                    group(),
                    "Topics",
                    topics(
                            "TopicName",
                            "Partitions",
                            (t, p) -> struct("PartitionIndex", p, "StartOffset", offset(t, p))));
            case "DeleteShareGroupOffsets" -> of(
                    "GroupId", group(), "Topics", some("topics", () -> struct("TopicName", topic())));
            default -> null;
        };
    }

    /** Only the opening changes how records are delivered: Kafka reads some configs once for each share-partition. */
    Request configure() {
        List<Struct> configs = new ArrayList<>();
        if (step.plain()) {
            configs.add(AdminRequests.config(
                    "share.auto.offset.reset=" + pick("reset", "earliest", "earliest", "earliest", "latest")));
            configs.add(AdminRequests.config("share.delivery.count.limit=" + pick("limit", 2, 5)));
            configs.add(AdminRequests.config(
                    "share.isolation.level=" + pick("isolation", "read_committed", "read_uncommitted")));
        } else {
            configs.add(AdminRequests.config(edge("config", 2, "share.session.timeout.ms=50000", ODD_CONFIGS)));
        }
        return of("Resources", List.of(struct("ResourceType", 32, "ResourceName", name("g"), "Configs", configs)));
    }

    String member() {
        return value("member", "m" + step.who(), "stranger", "", "m".repeat(37));
    }

    Request heartbeat() {
        String move = "join";
        if (client.shareEpoch > 0 && !odd("join again")) {
            move = step.plain() ? "beat" : pick("move", "beat", "beat", "subscribe", "leave");
        }
        long epoch =
                switch (move) {
                    case "join" -> 0;
                    case "leave" -> -1;
                    default -> client.shareEpoch;
                };
        boolean subscribes = move.equals("join") || move.equals("subscribe");
        List<String> topics = value(
                "subscription",
                subscribes ? List.of("t0") : null,
                null,
                List.of(),
                List.of("missing"),
                List.of("t0", "missing"));
        Request request = of(
                "GroupId",
                group(),
                "MemberId",
                member(),
                "MemberEpoch",
                value("epoch", epoch, -2L, 999L),
                "RackId",
                value("rack", null, "", "r"),
                "SubscribedTopicNames",
                topics == null ? null : topics.stream().map(this::name).toList());
        return request.then(reply -> {
            if (errors(reply).isEmpty() && topics != null && topics.contains("t0")) {
                awaitAssignment(request, reply);
            }
            boolean isOwn = request.body().str("GroupId").equals(name("g"))
                    && request.body().str("MemberId").equals("m" + step.who());
            if (errors(reply).isEmpty() && isOwn) {
                client.shareEpoch = reply.num("MemberEpoch");
            }
            hideEpochs(reply, "MemberEpoch");
        });
    }

    void awaitAssignment(Request first, Struct reply) {
        for (int tries = 50 * side.slowness; tries > 0 && lacksAssignment(reply); tries--) {
            LockSupport.parkNanos(10_000_000);
            reply.putAll(callWith(first.body(), "MemberEpoch", reply.get("MemberEpoch")));
        }
    }

    boolean lacksAssignment(Struct reply) {
        int share = side.clients[1 - step.who()].shareEpoch > 0 ? 1 : 2;
        boolean isAssigned = reply.get("Assignment") instanceof Struct assignment
                && assignment.list("TopicPartitions").stream()
                        .anyMatch(topic -> topic.list("Partitions").size() >= share);
        boolean isMember = errors(reply).isEmpty() && reply.num("MemberEpoch") > 0;
        return isMember && !isAssigned && side.liveTopics.contains(name("t0"));
    }

    static void hideEpochs(Struct struct, String... fields) {
        for (String field : fields) {
            struct.put(field, Math.min(1, struct.num(field)));
        }
    }

    Request describe() {
        return of("GroupIds", some("groups", this::group), "IncludeAuthorizedOperations", flip("operations"))
                .then(reply -> {
                    for (Struct group : reply.list("Groups")) {
                        hideEpochs(group, "GroupEpoch", "AssignmentEpoch");
                        group.list("Members").forEach(member -> hideEpochs(member, "MemberEpoch"));
                    }
                });
    }

    Request fetch() {
        if (Stream.of(side.clients).allMatch(one -> one.shareEpoch == 0) && !odd("before any member has joined")) {
            return null;
        }
        int epoch = sessionEpoch();
        boolean acknowledges = epoch != OPEN && flip("acknowledge") || odd("acknowledges in any case");
        boolean renews = acknowledges && version >= 2 && roll("renew", 6) == 0;
        boolean waits = !renews || odd("limits in a renewal");
        boolean hasTransactions = Stream.of(side.clients)
                .anyMatch(one -> !one.transactional.sequence.isEmpty() || one.transactional.epoch > 0);
        int maxRecords = value("max records", hasTransactions ? 500 : pick("few records", 500, 500, 1, 2), 0, -1);
        List<Struct> forgotten =
                odd("forget") ? List.of(struct("TopicId", topicId(name("t0")), "Partitions", List.of(0))) : List.of();
        return inSession(
                epoch,
                "MaxWaitMs",
                waits ? 100 * side.slowness : 0,
                "MinBytes",
                waits ? 1 : 0,
                "MaxBytes",
                waits ? value("max bytes", 1 << 24, 1, 0) : 0,
                "MaxRecords",
                waits ? maxRecords : 0,
                "BatchSize",
                waits ? value("batch size", maxRecords, 1) : 0,
                "ShareAcquireMode",
                roll("mode", 2),
                "IsRenewAck",
                renews,
                "Topics",
                epoch != OPEN && !acknowledges && flip("incremental") ? List.of() : partition(acknowledges, renews),
                "ForgottenTopicsData",
                forgotten);
    }

    Request acknowledge() {
        boolean renews = version >= 2 && roll("renew", 6) == 0;
        return inSession(sessionEpoch(), "IsRenewAck", renews, "Topics", partition(true, renews));
    }

    int sessionEpoch() {
        boolean closes = !step.plain() && client.sessionEpoch != OPEN && roll("close", 10) == 0;
        return value("session epoch", closes ? CLOSE : client.sessionEpoch, OPEN, CLOSE, 999, -2);
    }

    List<Struct> partition(boolean acknowledges, boolean renews) {
        Struct partition = struct(
                "PartitionIndex",
                value("partition", 0, 9, -1),
                "AcknowledgementBatches",
                acknowledges ? acknowledgements(renews) : List.of());
        return List.of(struct("TopicId", topicId(topic()), "Partitions", List.of(partition)));
    }

    /** For some of the first run of records that the client holds. */
    List<Struct> acknowledgements(boolean renews) {
        String offsets = value("offsets", "held", "at the log start", "past the end", "reversed", "twice");
        if (client.held.isEmpty() && offsets.equals("held")) {
            return List.of();
        }
        long first = client.held.isEmpty() || offsets.equals("at the log start") ? 0 : client.held.first();
        long last = first;
        while (client.held.contains(last + 1) && roll("further", 4) > 0) {
            last++;
        }
        int release = api.equals("ShareFetch") ? ACCEPT : RELEASE;
        List<Integer> types = LongStream.rangeClosed(first, flip("one type") ? first : last)
                .mapToObj(offset -> renews ? RENEW : pick("type", ACCEPT, release, release, REJECT))
                .toList();
        if (!renews) {
            client.held.subSet(first, last + 1).clear();
        }
        Struct batch = struct(
                "FirstOffset",
                offsets.equals("reversed") ? last + 1 : first,
                "LastOffset",
                offsets.equals("past the end") ? 999 : last,
                "AcknowledgeTypes",
                value("types", types, List.of(), List.of(0), List.of(RENEW), List.of(9)));
        return offsets.equals("twice") ? List.of(batch, batch) : List.of(batch);
    }

    Request inSession(int epoch, Object... fields) {
        Struct body = struct("GroupId", group(), "MemberId", member(), "ShareSessionEpoch", epoch);
        body.putAll(struct(fields));
        boolean isOwn = body.str("GroupId").equals(name("g")) && body.str("MemberId").equals("m" + step.who());
        return new Request(api, version, body).then(reply -> {
            if (isOwn) {
                learnSession(epoch, reply);
            }
            if (isOwn && epoch != CLOSE && mayHaveOnlySkipped(body, reply)) {
                fetchAgain(body, reply);
            }
            partitions(reply).forEach(ShareRequests::joinRuns);
            if (epoch == CLOSE) {
                // Kafka releases the member's records after it has answered.
                LockSupport.parkNanos(50_000_000L * side.slowness);
            }
        });
    }

    boolean mayHaveOnlySkipped(Struct request, Struct reply) {
        boolean isTruncated = side.logStarts.getOrDefault(name("t0") + 0, 0L) > 0;
        boolean reads = api.equals("ShareFetch") && request.num("MaxWaitMs") > 0;
        return isTruncated
                && reads
                && reply.get("ErrorCode") == Errors.NONE
                && partitions(reply).allMatch(it -> it.list("AcquiredRecords").isEmpty());
    }

    /** Puts the records of a further fetch into the reply. */
    void fetchAgain(Struct first, Struct reply) {
        Struct further = callWith(
                first, "ShareSessionEpoch", client.sessionEpoch, "Topics", List.of(), "ForgottenTopicsData", List.of());
        learnSession(client.sessionEpoch, further);
        if (reply.list("Responses").isEmpty()) {
            reply.put("Responses", further.get("Responses"));
            return;
        }
        partitions(further).filter(it -> !it.list("AcquiredRecords").isEmpty()).forEach(read -> partitions(reply)
                .filter(it -> it.get("ErrorCode") == Errors.NONE)
                .forEach(it -> it.putAll(
                        struct("Records", read.get("Records"), "AcquiredRecords", read.get("AcquiredRecords")))));
    }

    /** Sends a request again with other fields. It is no step of the sequence. */
    Struct callWith(Struct first, Object... fields) {
        Struct body = struct();
        body.putAll(first);
        body.putAll(struct(fields));
        try {
            return side.links[step.who()].call(new Request(api, version, body));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static Stream<Struct> partitions(Struct reply) {
        return reply.list("Responses").stream().flatMap(topic -> topic.list("Partitions").stream());
    }

    void learnSession(int epoch, Struct reply) {
        if (SESSION_ERRORS.contains(reply.get("ErrorCode"))) {
            client.sessionEpoch = OPEN;
        } else if (reply.get("ErrorCode") == Errors.NONE) {
            client.sessionEpoch = epoch + 1;
        }
        if (epoch == CLOSE) {
            client.held.clear();
        }
        partitions(reply)
                .flatMap(partition -> partition.list("AcquiredRecords").stream())
                .flatMapToLong(run -> LongStream.rangeClosed(run.num("FirstOffset"), run.num("LastOffset")))
                .forEach(client.held::add);
    }

    static void joinRuns(Struct partition) {
        List<Struct> joined = new ArrayList<>();
        for (Struct run : partition.list("AcquiredRecords")) {
            Struct last = joined.isEmpty() ? null : joined.get(joined.size() - 1);
            if (last != null
                    && last.num("LastOffset") + 1 == run.num("FirstOffset")
                    && last.num("DeliveryCount") == run.num("DeliveryCount")) {
                last.put("LastOffset", run.get("LastOffset"));
            } else {
                joined.add(run);
            }
        }
        partition.replace("AcquiredRecords", joined);
    }
}
