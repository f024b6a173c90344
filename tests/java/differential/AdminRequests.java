package differential;

import static differential.Struct.struct;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The requests that describe and change topics, configs and the cluster. */
final class AdminRequests extends Generator {
    static final String[] LOG_CONFIGS = {
        "message.timestamp.type=LogAppendTime",
        "max.message.bytes=150",
        "cleanup.policy=compact",
        "cleanup.policy=compact,delete",
        "min.insync.replicas=2",
        "compression.type=gzip",
        "compression.type=uncompressed",
        "message.timestamp.before.max.ms=1000",
        "message.timestamp.after.max.ms=1000"
    };
    static final String[] GOOD_CONFIGS = {
        "retention.ms=86400000",
        "retention.bytes=-1",
        "cleanup.policy=compact",
        "segment.bytes=2097152",
        "min.cleanable.dirty.ratio=0.50",
        "compression.type=lz4",
        "max.message.bytes=2000"
    };
    static final String[] ODD_CONFIGS = {
        "no.such.config=1",
        "retention.ms=soon",
        "retention.ms=-2",
        "retention.ms",
        "retention.ms=",
        "retention.ms= 5 ",
        "segment.bytes=1024",
        "segment.bytes=13",
        "segment.ms=0",
        "segment.index.bytes=4",
        "cleanup.policy=",
        "cleanup.policy=none",
        "cleanup.policy=delete,delete",
        "cleanup.policy=compact, delete",
        "cleanup.policy=Compact",
        "min.insync.replicas=0",
        "min.insync.replicas=3",
        "min.cleanable.dirty.ratio=1.5",
        "compression.type=brotli",
        "compression.gzip.level=0",
        "preallocate=TRUE",
        "preallocate=yes",
        "max.compaction.lag.ms=0",
        "flush.messages=0",
        "message.format.version=3.0",
        "message.timestamp.difference.max.ms=5",
        "message.downconversion.enable=false",
        "remote.storage.enable=true",
        "local.retention.ms=999999999999",
        "max.decompressed.message.bytes=1000000",
        "leader.replication.throttled.replicas=0:0",
        "leader.replication.throttled.replicas=x",
        "max.message.bytes=2147483648"
    };

    AdminRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "Setup" -> of(
                    "Topics", List.of(struct("Name", name("t0"), "NumPartitions", 2, "ReplicationFactor", 1)));
            case "Metadata" -> of(
                    "Topics",
                    version > 0 && odd("all") ? null : some("topics", () -> topicByNameOrId(10)),
                    "AllowAutoTopicCreation",
                    odd("auto-create"),
                    "IncludeClusterAuthorizedOperations",
                    flip("cluster"),
                    "IncludeTopicAuthorizedOperations",
                    flip("topic"));
            case "DescribeTopicPartitions" -> of(
                    "Topics",
                    List.of(struct("Name", adminTopic()), struct("Name", adminTopic())),
                    "ResponsePartitionLimit",
                    value("limit", pick("page", 2000, 1, 2), 0, -1),
                    "Cursor",
                    flip("cursor")
                            ? null
                            : struct("TopicName", topic(), "PartitionIndex", value("from", roll("index", 2), 9, -1)));
            case "CreateTopics" -> of(
                    "Topics", some("topics", this::newTopic), "validateOnly", roll("validate", 4) == 0);
            case "DeleteTopics" -> of(
                    "Topics",
                    some("topics", () -> topicByNameOrId(6)),
                    "TopicNames",
                    some("names", this::adminTopic),
                    "TimeoutMs",
                    30_000);
            case "CreatePartitions" -> of(
                    "TimeoutMs",
                    30_000,
                    "ValidateOnly",
                    roll("validate", 4) == 0,
                    "Topics",
                    some(
                            "topics",
                            () -> struct(
                                    "Name",
                                    adminTopic(),
                                    "Count",
                                    value("count", 4, 2, 0, -1),
                                    "Assignments",
                                    value(
                                            "assignments",
                                            null,
                                            List.of(),
                                            List.of(struct("BrokerIds", List.of(0))),
                                            Collections.nCopies(2, struct("BrokerIds", List.of(0))),
                                            Collections.nCopies(2, struct("BrokerIds", List.of(5)))))));
            case "DescribeConfigs" -> describeConfigs();
            case "LogConfig" -> of(
                    "Resources",
                    List.of(struct(
                            "ResourceType",
                            2,
                            "ResourceName",
                            name("t0"),
                            "Configs",
                            List.of(config(edge("config", 1, GOOD_CONFIGS[0], LOG_CONFIGS))))));
            case "AlterConfigs", "IncrementalAlterConfigs" -> of(
                    "ValidateOnly",
                    roll("validate", 5) == 0,
                    "Resources",
                    some(
                            "resources",
                            () -> struct(
                                    "ResourceType",
                                    value("type", 2, 0, 3),
                                    "ResourceName",
                                    adminTopic(),
                                    "Configs",
                                    some("configs", this::configChange))));
            case "DescribeCluster" -> of(
                    "IncludeClusterAuthorizedOperations",
                    flip("operations"),
                    "EndpointType",
                    value("endpoint", 1, 2, 0),
                    "IncludeFencedBrokers",
                    flip("fenced"));
            case "ElectLeaders" -> of(
                    "ElectionType",
                    value("type", roll("unclean", 2), 5),
                    "TopicPartitions",
                    topics("Topic", "Partitions", (t, p) -> p));
            case "ListPartitionReassignments" -> of(
                    "Topics", flip("all") ? null : topics("Name", "PartitionIndexes", (t, p) -> p));
            case "AlterPartitionReassignments" -> of(
                    "TimeoutMs",
                    30_000,
                    "AllowReplicationFactorChange",
                    flip("change"),
                    "Topics",
                    topics(
                            "Name",
                            "Partitions",
                            (t, p) -> struct(
                                    "PartitionIndex",
                                    p,
                                    "Replicas",
                                    value("replicas", List.of(0), null, List.of(), List.of(5), List.of(0, 0)))));
            case "ListConfigResources" -> of(
                    "ResourceTypes", value("types", pick("type", List.of(2), List.of(4)), List.of(3), List.of(2, 2)));
            default -> null;
        };
    }

    Struct newTopic() {
        List<Struct> assignments = value(
                "assignments",
                List.of(),
                List.of(struct("BrokerIds", List.of(0))),
                List.of(struct("BrokerIds", List.of(5))),
                List.of(struct("BrokerIds", List.of(0, 0))),
                List.of(struct("BrokerIds", List.of())),
                List.of(struct("PartitionIndex", 1, "BrokerIds", List.of(0))));
        String topic =
                odd("long name") ? name("n".repeat(250)) : topic(pick("new topic", "t1", "t1", "t0", "t.2", "t_2"));
        return struct(
                "Name",
                topic,
                "NumPartitions",
                value("partitions", assignments.isEmpty() ? 1 : -1, -1, 0, -2, 1),
                "ReplicationFactor",
                value("replicas", assignments.isEmpty() ? 1 : -1, -1, 0, 2, 1),
                "Assignments",
                assignments,
                "Configs",
                flip("configured") ? List.of() : some("configs", () -> config(configText())));
    }

    String configText() {
        return edge("config", 3, pick("good config", GOOD_CONFIGS), ODD_CONFIGS);
    }

    /** From NAME=VALUE; a bare name has the value null. */
    static Struct config(String text) {
        String[] parts = text.split("=", 2);
        return struct("Name", parts[0], "Value", parts.length > 1 ? parts[1] : null);
    }

    Struct configChange() {
        Struct change = config(configText());
        if (api.startsWith("Incremental")) {
            change.put(
                    "ConfigOperation",
                    value(
                            "operation",
                            change.str("Name").equals("cleanup.policy")
                                    ? roll("list operation", 4)
                                    : pick("set", 0, 0, 1),
                            2,
                            3,
                            9));
        }
        return change;
    }

    Request describeConfigs() {
        String resource = value(
                "resource", "topic", "broker", "cluster", "other broker", "not a number", "group", "unknown type");
        List<String> topicKeys =
                Stream.of(GOOD_CONFIGS).map(text -> config(text).str("Name")).toList();
        List<String> brokerKeys = List.of("log.retention.ms", "message.max.bytes", "ssl.key.password");
        Struct asked =
                switch (resource) {
                    case "topic" -> struct(
                            "ResourceType",
                            2,
                            "ResourceName",
                            adminTopic(),
                            "ConfigurationKeys",
                            value("keys", topicKeys, null, List.of(), List.of("no.such.config")));
                    case "group" -> struct(
                            "ResourceType",
                            32,
                            "ResourceName",
                            name("g"),
                            "ConfigurationKeys",
                            List.of("consumer.session.timeout.ms"));
                    case "unknown type" -> struct(
                            "ResourceType", 3, "ResourceName", "0", "ConfigurationKeys", brokerKeys);
                    default -> struct(
                            "ResourceType",
                            4,
                            "ConfigurationKeys",
                            brokerKeys,
                            "ResourceName",
                            Map.of("broker", "0", "cluster", "", "other broker", "5")
                                    .getOrDefault(resource, "x"));
                };
        return of("Resources", some("resources", () -> asked), "IncludeSynonyms", flip("synonyms"));
    }
}
