package lowmark;

import static lowmark.Json.as;
import static lowmark.Json.field;
import static lowmark.Json.fields;
import static lowmark.Json.listOf;
import static lowmark.Json.with;

import com.google.gson.JsonElement;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;

/**
 * Controls a running broker through its admin API. It may be shared between threads.
 *
 * <p>A refused request throws {@link AdminException}. A wait lasts 30 seconds unless it is given a timeout, and then
 * throws an {@link AssertionError} that says {@linkplain #why why}.
 */
public class LowmarkAdmin {
    static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(30);

    final Http http;

    /** For a broker that runs already, such as at {@code System.getProperty("lowmark.admin")}. */
    public LowmarkAdmin(String url) {
        this(url, null, null);
    }

    /** {@code credentials} is {@code name:password}, for a broker with SASL users. Either of the two may be null. */
    public LowmarkAdmin(String url, String credentials, SSLContext tls) {
        this(new Http(url, credentials, tls));
    }

    LowmarkAdmin(Http http) {
        this.http = http;
    }

    /** The admin API's address, which is also the web page. */
    public String adminUrl() {
        return http.url();
    }

    // Faults

    public Fault fault(Rule rule) {
        return new Fault(this, field("id", http.post("/v1/faults", rule.fields)).getAsLong());
    }

    /** The rules that are set now, whoever set them. */
    public List<Fault> faults() {
        List<JsonElement> rules = http.get("/v1/faults").getAsJsonArray().asList();
        return rules.stream().map(rule -> new Fault(this, field("id", rule).getAsLong())).toList();
    }

    /** Removes every rule, and releases the requests that they hold. */
    public void clearFaults() {
        http.delete("/v1/faults", Map.of());
    }

    /** Throws {@link AssertionError} if a rule that was set since the last reset has met no request. */
    public void assertFaultsFired() {
        List<JsonElement> idle = http.get("/v1/faults", fields("never_fired", true)).getAsJsonArray().asList();
        if (!idle.isEmpty()) {
            String rules = idle.stream().map(rule -> rule + " never fired.\n").collect(Collectors.joining());
            throw new AssertionError(rules + "Correct the rule, wait for its hits, or give it mustFire(false).");
        }
    }

    /** Moves leaders and coordinators and loses replies, four times a second, until it is stopped. */
    public Chaos startChaos(long seed) {
        return as(Chaos.class, http.post("/v1/chaos", fields("seed", seed)));
    }

    public Chaos startChaos(long seed, Duration interval) {
        return as(Chaos.class, http.post("/v1/chaos", fields("seed", seed, "interval_ms", interval.toMillis())));
    }

    public Chaos chaos() {
        return as(Chaos.class, http.get("/v1/chaos"));
    }

    public Chaos stopChaos() {
        return as(Chaos.class, http.delete("/v1/chaos", Map.of()));
    }

    /** The journal's matching entries, oldest first. */
    public List<Request> requests(Request.Filter filter) {
        return listOf(Request.class, http.get("/v1/requests", filter.query));
    }

    public List<Request> waitForRequests(Request.Filter filter, int count) {
        return waitForRequests(filter, count, DEFAULT_TIMEOUT);
    }

    public List<Request> waitForRequests(Request.Filter filter, int count, Duration timeout) {
        var found = listOf(Request.class, await("/v1/requests", with(filter.query, "wait_count", count), timeout));
        if (found.size() < count) {
            throw timedOut(found.size() + " of " + count + " requests matched " + filter.query, timeout);
        }
        return found;
    }

    /** The requests that a rule holds now, and the long polls that are parked. */
    public List<Request> waitingRequests(Request.Filter filter) {
        return listOf(Request.class, http.get("/v1/requests/waiting", filter.query));
    }

    /** Makes the disk {@code full} or {@code failing}. {@code none} ends that. */
    public void setDisk(String fault) {
        http.post("/v1/disk", fields("fault", fault));
    }

    public void slowDisk(Duration delay) {
        http.post("/v1/disk", fields("fault", "slow", "delay_ms", delay.toMillis()));
    }

    /** {@code none}, {@code full}, {@code failing} or {@code slow}. */
    public String disk() {
        return field("fault", http.get("/v1/disk")).getAsString();
    }

    /** Why a test may be hanging. */
    public Why why() {
        return as(Why.class, http.get("/v1/why"));
    }

    // Topics and records

    /** Repeating it is safe. */
    public void createTopic(String name, int partitions) {
        createTopic(name, partitions, Map.of());
    }

    public void createTopic(String name, int partitions, Map<String, ?> configs) {
        http.post("/v1/topics", fields("name", name, "partitions", partitions, "configs", configs));
    }

    /** Registers an {@code .avsc}, {@code .proto} or {@code .json} file for a topic's values, and returns its id. */
    public int registerValueSchema(String topic, Path file) {
        return registerSchema(topic, "value", file);
    }

    public int registerKeySchema(String topic, Path file) {
        return registerSchema(topic, "key", file);
    }

    /** Writes records, each to the partition that the Java client would choose for its key. */
    public Produced produce(String topic, NewRecord... records) {
        return produce(topic, fields("records", fieldsOf(records)));
    }

    /** As {@link #produce}, encoding keys and values with the latest schemas of the topic's subjects. */
    public Produced produceEncoded(String topic, NewRecord... records) {
        return produce(topic, fields("records", fieldsOf(records), "encode", true));
    }

    /** Writes the records of a JSON Lines file, all or none. */
    public Produced produceFile(String topic, Path file, boolean encode) {
        return produce(topic, fields("jsonl_base64", Json.base64(bytesOf(file)), "encode", encode));
    }

    /** Every committed record of a topic, whole and decoded, by partition and offset. */
    public List<TopicRecord> read(String topic) {
        return read(Read.topic(topic));
    }

    public List<TopicRecord> read(Read read) {
        return readOn(read, http.get(topicPath(read.topic) + "/records", read.query));
    }

    public List<TopicRecord> waitForRecords(String topic, int count) {
        return waitForRecords(Read.topic(topic), count, DEFAULT_TIMEOUT);
    }

    /** Waits until there are at least so many, and returns them all. */
    public List<TopicRecord> waitForRecords(Read read, int count, Duration timeout) {
        var query = with(read.query, "wait_count", count);
        List<TopicRecord> found = readOn(read, awaitExisting(topicPath(read.topic) + "/records", query, timeout));
        if (found.size() < count) {
            throw timedOut(found.size() + " of " + count + " records reached " + read.topic, timeout);
        }
        return found;
    }

    /** Appends one batch of these values, without keys. */
    public Batch.Appended append(String topic, int partition, List<String> values) {
        return append(topic, partition, Batch.of(values.stream().map(value -> NewRecord.of(null, value)).toList()));
    }

    public Batch.Appended append(String topic, int partition, Batch batch) {
        JsonElement reply = http.post(partitionPath(topic, partition) + "/append", batch.fields);
        return listOf(Batch.Appended.class, field("batches", reply)).get(0);
    }

    /** One partition as it is stored: markers, aborted records and those above the high watermark too. */
    public List<TopicRecord> storedRecords(String topic, int partition) {
        var found = new ArrayList<TopicRecord>();
        Long offset = null;
        while (true) {
            var query = fields("offset", offset, "limit", 1000, "whole", true);
            JsonElement page = http.get(partitionPath(topic, partition) + "/records", query);
            JsonElement records = field("records", page);
            records.getAsJsonArray().forEach(record -> record.getAsJsonObject().addProperty("partition", partition));
            if (!found.addAll(listOf(TopicRecord.class, records))) {
                return found;
            }
            offset = field("next_offset", page).getAsLong();
        }
    }

    /** Moves the log start up to {@code before} (-1: the end), whatever the cleanup policy, and returns the start. */
    public long truncate(String topic, int partition, long before) {
        JsonElement reply = http.post(partitionPath(topic, partition) + "/truncate", fields("before", before));
        return field("start_offset", reply).getAsLong();
    }

    /** Rolls the segment and compacts now. */
    public void compact(String topic, int partition) {
        http.post(partitionPath(topic, partition) + "/compact", Map.of());
    }

    /** Stops the high watermark as a slow replica would, or frees it. Returns where it stands. */
    public long holdWatermark(String topic, int partition, boolean hold) {
        JsonElement reply = http.post(partitionPath(topic, partition) + "/watermark", fields("hold", hold));
        return field("high_watermark", reply).getAsLong();
    }

    /** Every topic, internal ones included. */
    public List<Topic> topics() {
        return listOf(Topic.class, http.get("/v1/topics"));
    }

    public Topic topic(String name) {
        return as(Topic.class, http.get(topicPath(name)));
    }

    public Topic.Partition partition(String topic, int partition) {
        return as(Topic.Partition.class, http.get(partitionPath(topic, partition)));
    }

    public void waitForFetch(String topic, int partition) {
        waitForFetch(topic, partition, DEFAULT_TIMEOUT);
    }

    /** Waits until a consumer has caught up, and its long poll is parked. */
    public void waitForFetch(String topic, int partition, Duration timeout) {
        JsonElement reply = await(partitionPath(topic, partition), fields("wait_parked", true), timeout);
        if (field("parked", reply).getAsJsonArray().isEmpty()) {
            throw timedOut("no fetch waited on " + topic + "/" + partition, timeout);
        }
    }

    public List<Subject> subjects() {
        return listOf(Subject.class, http.get("/v1/subjects"));
    }

    // Groups and transactions

    public List<Group> groups() {
        return listOf(Group.class, http.get("/v1/groups", fields("lag", true)));
    }

    public Group group(String group) {
        return as(Group.class, http.get(groupPath(group)));
    }

    public Group waitForMembers(String group, int members) {
        return waitForMembers(group, members, DEFAULT_TIMEOUT);
    }

    /** Waits until the group has exactly so many members, is stable, and has partitions assigned. */
    public Group waitForMembers(String group, int members, Duration timeout) {
        return waitForGroup(group, fields("wait_members", members), "settle with " + members + " members", timeout);
    }

    public Group waitForLag(String group, long lag) {
        return waitForLag(group, lag, DEFAULT_TIMEOUT);
    }

    /** Waits until the group has at most so many records left to commit. */
    public Group waitForLag(String group, long lag, Duration timeout) {
        return waitForGroup(group, fields("wait_lag", lag), "get its lag down to " + lag, timeout);
    }

    /** Commits offsets for a group that has no members. */
    public void setOffsets(String group, Group.Offset... offsets) {
        http.post(groupPath(group) + "/offsets", fields("offsets", offsets));
    }

    /** {@code to} is {@code earliest}, {@code latest}, an offset, or {@code @} and a time in milliseconds. */
    public List<Group.Offset> resetOffsets(String group, String topic, String to) {
        JsonElement reply = http.post(groupPath(group) + "/offsets", fields("topic", topic, "to", to));
        return listOf(Group.Offset.class, field("offsets", reply));
    }

    public void deleteOffsets(String group, String topic) {
        http.delete(groupPath(group) + "/offsets", fields("topic", topic));
    }

    public void deleteGroup(String group) {
        http.delete(groupPath(group), Map.of());
    }

    /** Removes the member with this client id, as if its session had run out. */
    public void evictClient(String group, String clientId) {
        http.post(groupPath(group) + "/evict", fields("client_id", clientId));
    }

    public void evictMember(String group, String memberId) {
        http.post(groupPath(group) + "/evict", fields("member_id", memberId));
    }

    public void rebalance(String group) {
        http.post(groupPath(group) + "/rebalance", Map.of());
    }

    /** Aborts an open transaction as its timeout would. */
    public void expireTransaction(String transactionalId) {
        http.post("/v1/transactions/" + Http.escape(transactionalId) + "/expire", Map.of());
    }

    // The cluster

    public Cluster cluster() {
        return as(Cluster.class, http.get("/v1/cluster"));
    }

    public void moveLeader(String topic, int partition, int broker) {
        http.post(partitionPath(topic, partition) + "/leader", fields("broker", broker));
    }

    /** An unclean election: the batch that holds {@code loseFrom} is lost, with all after it. */
    public void moveLeaderUnclean(String topic, int partition, int broker, long loseFrom) {
        http.post(partitionPath(topic, partition) + "/leader", fields("broker", broker, "lose_from", loseFrom));
    }

    public void stopBroker(int broker) {
        http.post("/v1/brokers/" + broker + "/stop", Map.of());
    }

    public void startBroker(int broker) {
        http.post("/v1/brokers/" + broker + "/start", Map.of());
    }

    /** Moves the coordinator of every group and transaction. */
    public void moveCoordinator(int broker) {
        http.post("/v1/coordinators/move", fields("broker", broker));
    }

    /** Returns once everything that fell due has run. */
    public void advanceClock(Duration time) {
        http.post("/v1/clock/advance", fields("ms", time.toMillis()));
    }

    /** Back to a fresh start on the same ports. Every Kafka connection closes. */
    public void reset() {
        http.post("/v1/reset", Map.of());
    }

    /** As {@link #reset}, and it empties a data folder of your own too. */
    public void forceReset() {
        http.post("/v1/reset", fields("force", true));
    }

    /** Empties the logs, rules and journal. Clients go on, and so do offsets. */
    public void resetKeepingClients() {
        http.post("/v1/reset", fields("keep_clients", true));
    }

    /** In Prometheus's text format. */
    public String metrics() {
        return http.send("GET", "/metrics", Map.of(), null);
    }

    /** Throws {@link LowmarkException} unless the broker answers. */
    public void health() {
        http.get("/health");
    }

    AssertionError timedOut(String what, Duration timeout) {
        return new AssertionError(what + " within " + timeout.toMillis() + " ms\n" + why().report());
    }

    private JsonElement await(String path, Map<String, Object> query, Duration timeout) {
        return http.get(path, with(query, "timeout_ms", timeout.toMillis()));
    }

    /** For the routes that wait for a topic or group to exist, and answer 404 if it never does. */
    private JsonElement awaitExisting(String path, Map<String, Object> query, Duration timeout) {
        try {
            return await(path, query, timeout);
        } catch (AdminException refusal) {
            if (refusal.status() != 404) {
                throw refusal;
            }
            throw timedOut(refusal.getMessage() + "; none came", timeout);
        }
    }

    private Group waitForGroup(String group, Map<String, Object> query, String goal, Duration timeout) {
        JsonElement reply = awaitExisting(groupPath(group), query, timeout);
        if (!field("reached", reply).getAsBoolean()) {
            throw timedOut("group " + group + " did not " + goal, timeout);
        }
        return as(Group.class, reply);
    }

    private List<TopicRecord> readOn(Read read, JsonElement firstPage) {
        var found = new ArrayList<TopicRecord>();
        JsonElement page = firstPage;
        while (true) {
            found.addAll(listOf(TopicRecord.class, field("records", page)));
            String next = as(String.class, field("next", page));
            if (next == null) {
                return found;
            }
            page = http.get(topicPath(read.topic) + "/records", with(read.query, "from", next));
        }
    }

    private Produced produce(String topic, Map<String, Object> body) {
        Produced produced = as(Produced.class, http.post(topicPath(topic) + "/records", body));
        produced.warnings().forEach(warning -> System.getLogger("lowmark").log(System.Logger.Level.WARNING, warning));
        return produced;
    }

    private int registerSchema(String topic, String part, Path file) {
        var body = fields("schema", Json.text(bytesOf(file)), "file_name", file.getFileName().toString());
        return field("id", http.post(topicPath(topic) + "/schemas/" + part, body)).getAsInt();
    }

    private static List<Map<String, Object>> fieldsOf(NewRecord... records) {
        return List.of(records).stream().map(NewRecord::fields).toList();
    }

    private static byte[] bytesOf(Path file) {
        try {
            return Files.readAllBytes(file);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static String topicPath(String topic) {
        return "/v1/topics/" + Http.escape(topic);
    }

    private static String partitionPath(String topic, int partition) {
        return topicPath(topic) + "/partitions/" + partition;
    }

    private static String groupPath(String group) {
        return "/v1/groups/" + Http.escape(group);
    }
}
