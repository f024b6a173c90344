package history;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.regex.Pattern;

/** Injects a seeded series of faults, and undoes each after a while. */
final class Nemesis {
    static final List<String> FAULTS = List.of(
        "stop", "leader", "coordinator", "lose_reply", "disconnect", "delay", "hold", "error", "clock", "watermark",
        "compact", "kill");
    /** An API that is named more than once is hit more often. */
    static final List<String> APIS = List.of(
        "EndTxn", "TxnOffsetCommit", "AddPartitionsToTxn", "AddOffsetsToTxn", "InitProducerId", "Produce", "Produce",
        "Produce", "EndTxn", "Fetch", "JoinGroup", "SyncGroup", "Heartbeat", "LeaveGroup", "ConsumerGroupHeartbeat",
        "ConsumerGroupHeartbeat", "OffsetCommit", "OffsetFetch", "FindCoordinator");
    private static final List<String> TRANSACTIONAL_APIS =
        List.of("EndTxn", "TxnOffsetCommit", "AddPartitionsToTxn", "AddOffsetsToTxn", "InitProducerId");
    private static final List<Integer> CLOCK_STEPS_MS = List.of(500, 2000, 4000, 5500, 13_000, 700_000);

    private interface Action {
        void run() throws Exception;
    }

    private record Undo(long dueMs, Action action) { }

    private final Options options;
    private final History history;
    private final Broker broker;
    private final List<String> topics;
    private final Random random;
    private final List<Undo> undos = new ArrayList<>();

    Nemesis(Run run, Broker broker, List<String> topics) {
        this.options = run.options;
        this.history = run.history;
        this.broker = broker;
        this.topics = topics;
        random = new Random(options.seed());
    }

    /** The schedule runs on its own time, so that a seed gives the same faults on a slow machine. */
    void run(long untilMs) throws Exception {
        long timeMs = 0;
        while (timeMs < untilMs) {
            int pauseMs = 200 + random.nextInt(1000);
            Run.sleep(pauseMs);
            timeMs += pauseMs;
            undoWhatIsDue(timeMs);
            if (!broker.process().isAlive()) {
                throw new IOException("the broker died with status " + broker.process().exitValue());
            }
            inject(Run.pick(random, options.faults()), timeMs);
        }
        undoWhatIsDue(Long.MAX_VALUE);
    }

    private void undoWhatIsDue(long timeMs) throws Exception {
        for (var undo : List.copyOf(undos)) {
            if (undo.dueMs() <= timeMs) {
                undos.remove(undo);
                undo.action().run();
            }
        }
    }

    private static long number(String json, String field) {
        var found = Pattern.compile("\"" + field + "\":\\s*(-?\\d+)").matcher(json);
        return found.find() ? Long.parseLong(found.group(1)) : 0;
    }

    private void addRule(long untilMs, String api, String action, String fields) throws Exception {
        boolean holdsGroup = List.of("delay", "hold").contains(action) && api.matches(".*(Group|Heartbeat)|Offset.*");
        if (holdsGroup) {
            history.beginHoldingGroupRequests();
        }
        var process = broker.process();
        String rule = "{'api':'" + api + "','action':'" + action + "'," + fields + "}";
        long id = number(broker.post("/faults", rule), "id");
        undos.add(new Undo(untilMs, () -> {
            if (process.isAlive()) {
                int hits = (int) number(broker.call("DELETE", "/faults/" + id, ""), "hits");
                history.counts.merge("rule hits", hits, Integer::sum);
            }
            if (holdsGroup) {
                history.endHoldingGroupRequests();
            }
        }));
    }

    private void inject(String fault, long timeMs) throws Exception {
        int node = random.nextInt(Broker.NODES);
        String times = "'times':" + (1 + random.nextInt(4));
        long untilMs = timeMs + 500 + random.nextInt(7000);
        long halfwayMs = (timeMs + untilMs) / 2;
        String api = Run.pick(random, options.apis());
        String partition = "/topics/" + Run.pick(random, topics) + "/partitions/" + random.nextInt(Run.PARTITIONS);
        boolean mayBeLate = options.late() || !TRANSACTIONAL_APIS.contains(api);
        history.count("faults");
        history.count("fault " + fault);
        if (options.sabotages("idempotence")) {
            addRule(untilMs, "Produce", "lose_reply", "'client_id':'plain-0'");
        }
        switch (fault) {
            case "stop" -> {
                broker.post("/brokers/" + node + "/stop", "");
                undos.add(new Undo(halfwayMs, () -> broker.post("/brokers/" + node + "/start", "")));
            }
            case "leader" -> moveLeader(partition, node);
            case "coordinator" -> broker.post("/coordinators/move", "{'broker':" + node + "}");
            case "lose_reply", "disconnect" -> addRule(untilMs, api, fault, times);
            case "delay" -> addRule(untilMs, api, fault, times + ",'ms':" + random.nextInt(mayBeLate ? 4000 : 500));
            case "hold" -> {
                String at = random.nextInt(3) > 0 && mayBeLate ? "before_read" : "after_read";
                addRule(untilMs, api, fault, times + ",'at':'" + at + "'");
            }
            case "error" -> addRule(untilMs, api, fault, times + ",'error':'" + Run.pick(random, errorsOf(api)) + "'");
            case "clock" -> broker.post("/clock/advance", "{'ms':" + Run.pick(random, CLOCK_STEPS_MS) + "}");
            case "watermark" -> {
                broker.post(partition + "/watermark", "{'hold':true}");
                undos.add(new Undo(halfwayMs, () -> broker.post(partition + "/watermark", "{'hold':false}")));
            }
            case "compact" -> {
                broker.post("/topics/__consumer_offsets/partitions/0/compact", "");
                broker.post("/topics/__transaction_state/partitions/0/compact", "");
            }
            case "kill" -> {
                history.note("nemesis kill -9");
                broker.kill();
                Run.sleep(random.nextInt(800));
                broker.start();
            }
            case "none" -> { }
            default -> throw new IllegalArgumentException("no fault is called " + fault);
        }
    }

    private void moveLeader(String partition, int node) throws Exception {
        String loses = "";
        if (options.sabotages("unclean")) {
            loses = ",'lose_from':" + Math.max(0, number(broker.call("GET", partition, ""), "high_watermark") - 4);
        }
        broker.post(partition + "/leader", "{'broker':" + node + loses + "}");
    }

    private static List<String> errorsOf(String api) {
        return switch (api) {
            case "Produce" -> List.of("NOT_LEADER_OR_FOLLOWER", "NOT_ENOUGH_REPLICAS", "REQUEST_TIMED_OUT");
            case "Fetch" -> List.of("NOT_LEADER_OR_FOLLOWER", "FENCED_LEADER_EPOCH", "KAFKA_STORAGE_ERROR");
            case "Heartbeat", "SyncGroup" -> List.of("NOT_COORDINATOR", "REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID");
            case "ConsumerGroupHeartbeat" ->
                List.of("NOT_COORDINATOR", "COORDINATOR_LOAD_IN_PROGRESS", "FENCED_MEMBER_EPOCH");
            case "EndTxn", "AddPartitionsToTxn" -> List.of("NOT_COORDINATOR", "CONCURRENT_TRANSACTIONS");
            case "FindCoordinator" -> List.of("COORDINATOR_NOT_AVAILABLE");
            default -> List.of("NOT_COORDINATOR", "COORDINATOR_NOT_AVAILABLE", "COORDINATOR_LOAD_IN_PROGRESS");
        };
    }
}
