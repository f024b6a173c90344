package differential;

import static differential.Struct.errors;
import static differential.Struct.struct;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.apache.kafka.common.protocol.Errors;

/** The requests that run groups and commit their offsets. */
final class GroupRequests extends Generator {

    GroupRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "FindCoordinator" -> of(
                    "KeyType",
                    value("key type", roll("type", 2), 2, 9),
                    "Key",
                    group(),
                    "CoordinatorKeys",
                    some("keys", this::group));
            case "OffsetCommit" -> of(
                    "GroupId",
                    group(),
                    "GenerationIdOrMemberEpoch",
                    generation(),
                    "MemberId",
                    memberId(),
                    "GroupInstanceId",
                    instanceId(),
                    "RetentionTimeMs",
                    value("retention", -1, 86_400_000),
                    "Topics",
                    offsets());
            case "OffsetFetch" -> offsetFetch();
            case "OffsetDelete" -> of(
                    "GroupId", group(), "Topics", topics("Name", "Partitions", (t, p) -> struct("PartitionIndex", p)));
            case "JoinGroup" -> join();
            case "SyncGroup" -> sync();
            case "Heartbeat" -> of(
                    "GroupId",
                    group(),
                    "GenerationId",
                    generation(),
                    "MemberId",
                    memberId(),
                    "GroupInstanceId",
                    instanceId());
            case "LeaveGroup" -> leave();
            case "ConsumerGroupHeartbeat" -> consumerHeartbeat();
            case "DescribeGroups" -> of(
                    "Groups", some("groups", this::group), "IncludeAuthorizedOperations", flip("operations"));
            case "ConsumerGroupDescribe" -> of(
                    "GroupIds", some("groups", this::group), "IncludeAuthorizedOperations", flip("operations"));
            case "DeleteGroups" -> of("GroupsNames", some("groups", this::group));
            case "ListGroups" -> of(
                    "StatesFilter",
                    value(
                            "states",
                            pick("state", List.of(), List.of("Stable", "Empty")),
                            List.of("EMPTY", "stable"),
                            List.of("Nonsense")),
                    "TypesFilter",
                    value(
                            "types",
                            pick("type", List.of(), List.of("classic"), List.of("consumer")),
                            List.of("Classic", "CONSUMER"),
                            List.of("Nonsense")));
            default -> null;
        };
    }

    Request offsetFetch() {
        String group = group();
        List<Struct> topics = version >= 2 && flip("all") ? null : topics("Name", "PartitionIndexes", (t, p) -> p);
        boolean member = client.consumerProtocol && flip("as member") || odd("member fields");
        return of(
                "GroupId",
                group,
                "Topics",
                topics,
                "RequireStable",
                flip("stable"),
                "Groups",
                some(
                        "groups",
                        () -> struct(
                                "GroupId",
                                group,
                                "Topics",
                                topics,
                                "MemberId",
                                member ? memberId() : null,
                                "MemberEpoch",
                                member ? generation() : -1)));
    }

    byte[] consumerProtocol(String type, Struct body) {
        int version = roll("embedded version", 4);
        byte[] bytes = new Codec("ConsumerProtocol" + type, version).encode(body);
        return ByteBuffer.allocate(2 + bytes.length)
                .putShort((short) version)
                .put(bytes)
                .array();
    }

    /** A group never gets a third member: with three, Kafka's choice of a new leader depends on their random ids. */
    Request join() {
        boolean fresh = client.memberId.isEmpty();
        String instance = version < 5 ? null : fresh && roll("static", 3) == 0 ? "i" + step.who() : client.instanceId;
        String member =
                odd("unknown member") ? "stranger" : instance != null && roll("restart", 3) == 0 ? "" : client.memberId;
        byte[] metadata = odd("opaque metadata")
                ? new byte[] {1}
                : consumerProtocol(
                        "Subscription", struct("Topics", List.of(name(value("subscription", "t0", "missing")))));
        List<String> protocols = value(
                "protocols",
                pick("usual protocols", List.of("range"), List.of("range", "sticky")),
                List.of(),
                List.of("sticky"));
        String group = group();
        return of(
                        "GroupId",
                        group,
                        "SessionTimeoutMs",
                        value("session", 120_000, 5999, 1_800_001),
                        "RebalanceTimeoutMs",
                        120_000,
                        "MemberId",
                        member,
                        "GroupInstanceId",
                        instance,
                        "ProtocolType",
                        value("type", "consumer", "connect", ""),
                        "Protocols",
                        protocols.stream()
                                .map(name -> struct("Name", name, "Metadata", metadata))
                                .toList())
                .then(reply -> {
                    if (!group.equals(name("g"))) {
                        return;
                    }
                    if (reply.get("ErrorCode") == Errors.MEMBER_ID_REQUIRED) {
                        client.memberId = reply.str("MemberId");
                    }
                    if (!errors(reply).isEmpty()) {
                        return;
                    }
                    client.memberId = reply.str("MemberId");
                    client.instanceId = instance;
                    client.generation = reply.num("GenerationId");
                    client.protocol = reply.str("ProtocolName");
                    client.members = reply.list("Members");
                });
    }

    Request sync() {
        List<Struct> assignments = new ArrayList<>();
        for (Struct member : odd("no assignments") ? List.<Struct>of() : client.members) {
            List<Integer> share = client.members.size() == 1
                    ? List.of(0, 1)
                    : List.of(member.str("MemberId").equals(client.memberId) ? 0 : 1);
            assignments.add(struct(
                    "MemberId",
                    member.get("MemberId"),
                    "Assignment",
                    new GroupRequests(step, side)
                            .consumerProtocol(
                                    "Assignment",
                                    struct(
                                            "AssignedPartitions",
                                            List.of(struct("Topic", name("t0"), "Partitions", share))))));
        }
        if (odd("assignment for a stranger")) {
            assignments.add(struct("MemberId", "stranger", "Assignment", new byte[] {1}));
        }
        return of(
                "GroupId",
                group(),
                "GenerationId",
                generation(),
                "MemberId",
                memberId(),
                "GroupInstanceId",
                instanceId(),
                "ProtocolType",
                value("type", "consumer", null, "connect"),
                "ProtocolName",
                value("protocol", Objects.requireNonNullElse(client.protocol, "range"), null, "other"),
                "Assignments",
                assignments);
    }

    Request leave() {
        String member = memberId(), instance = instanceId();
        List<Struct> members = some("members", () -> struct("MemberId", member, "GroupInstanceId", instance));
        return of("GroupId", group(), "MemberId", member, "Members", members).then(reply -> {
            if (!errors(reply).isEmpty() || version >= 3 && members.isEmpty()) {
                return;
            }
            forget(version >= 3 && ("i" + (1 - step.who())).equals(instance) ? side.clients[1 - step.who()] : client);
        });
    }

    static void forget(Client client) {
        client.memberId = "";
        client.instanceId = null;
        client.generation = -1;
        client.assigned = List.of();
    }

    Request consumerHeartbeat() {
        String move = client.generation < 0
                ? "join"
                : step.plain()
                        ? "beat"
                        : pick("move", "beat", "beat", "beat", "ack", "ack", "ack", "subscribe", "leave");
        if (odd("join again")) {
            move = "join";
        }
        boolean joins = move.equals("join"), full = joins || move.equals("subscribe");
        String instance = client.generation < 0 && roll("static", 3) == 0 ? "i" + step.who() : client.instanceId;
        String own = !client.memberId.isEmpty()
                ? client.memberId
                : version == 0 ? "" : "m" + step.who() + "-" + roll("incarnation", 1000);
        long epoch = joins
                ? 0
                : move.equals("leave")
                        ? (instance != null && flip("will return") ? -2 : -1)
                        : client.generation + value("epoch off by", 0, -1, 1);
        List<String> topics = value(
                "subscription",
                full ? List.of("t0") : null,
                null,
                List.of(),
                List.of("missing"),
                List.of("t0", "missing"));
        String group = group();
        return of(
                        "GroupId",
                        group,
                        "MemberId",
                        joins ? own : odd("unknown member") ? "stranger" : own,
                        "MemberEpoch",
                        value("epoch", epoch, -2L, -3L),
                        "InstanceId",
                        value("instance", instance, "", "i" + (1 - step.who())),
                        "RackId",
                        value("rack", null, "", "r"),
                        "RebalanceTimeoutMs",
                        value("rebalance timeout", joins ? 120_000 : -1, -1, 130_000),
                        "SubscribedTopicNames",
                        topics == null ? null : topics.stream().map(this::name).toList(),
                        "SubscribedTopicRegex",
                        value("regex", null, "("),
                        "ServerAssignor",
                        value("assignor", null, "range", "uniform", "nonsense", ""),
                        "TopicPartitions",
                        value(
                                "owned",
                                joins ? List.of() : move.equals("ack") ? client.assigned : null,
                                null,
                                List.of()))
                .then(reply -> {
                    if (!group.equals(name("g")) || !errors(reply).isEmpty()) {
                        return;
                    }
                    client.consumerProtocol = true;
                    if (reply.num("MemberEpoch") < 0) {
                        forget(client);
                        return;
                    }
                    client.memberId = Objects.requireNonNullElse(reply.str("MemberId"), own);
                    client.instanceId = instance;
                    client.generation = reply.num("MemberEpoch");
                    if (reply.get("Assignment") instanceof Struct assignment) {
                        client.assigned = assignment.list("TopicPartitions");
                    }
                });
    }
}
