package history;

import history.History.Outcome;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.TopicPartition;

/** The course of one run: start the clients, inject faults, let everything finish, and judge. */
final class Workload {
    private static final long PATIENCE_MS = 75_000;
    /** Once the run has failed, a long wait would add nothing. */
    private static final long PATIENCE_AFTER_ANOMALY_MS = 15_000;
    private static final List<String> PLAIN_WRITERS = List.of("plain-0", "plain-1");
    private static final List<String> TRANSACTIONAL_WRITERS = List.of("txn-0", "txn-1");

    private final Run run;
    private final History history;
    /** It is null in a run against a peer. */
    private final Broker broker;
    private final Observer observer;
    private final List<String> inputs;
    private final List<String> topics;
    private final List<Thread> writers = new ArrayList<>();
    private final List<Thread> readers = new ArrayList<>();

    Workload(Run run, Broker broker) {
        this.run = run;
        this.history = run.history;
        this.broker = broker;
        var admin = Admin.create(run.config("observer", Map.of("default.api.timeout.ms", 20_000)));
        observer = new Observer(run, history, admin);
        inputs = List.of(run.prefix + "in", run.prefix + "txn");
        topics = new ArrayList<>(inputs);
        Run.STYLES.forEach(style -> topics.add(run.prefix + "copy-" + style));
    }

    private static List<TopicPartition> partitionsOf(List<String> topics) {
        return topics.stream().flatMap(topic -> Run.partitionsOf(topic).stream()).toList();
    }

    void play() throws Exception {
        createTopics();
        startClients();
        injectFaults();
        finishWriting();
        finishReading();
        judge();
    }

    private void createTopics() throws Exception {
        // Kafka 4 allows no segment this small.
        boolean rollsOften = broker != null && !"4.4".equals(run.options.kafkaVersion());
        Map<String, String> configs = rollsOften ? Map.of("segment.bytes", "8192") : Map.of();
        var wanted = topics.stream()
            .map(topic -> new NewTopic(topic, Optional.of(Run.PARTITIONS), Optional.empty()).configs(configs));
        observer.admin().createTopics(wanted.toList()).all().get();
    }

    private void startClients() {
        for (String role : List.of("copy", "read")) {
            for (String style : Run.STYLES) {
                run.members.add(new Member(run, role, style, 0));
                run.members.add(new Member(run, role, style, 1));
            }
        }
        PLAIN_WRITERS.forEach(name -> writers.add(run.spawn(name, random -> run.writePlainly(name, random))));
        TRANSACTIONAL_WRITERS.forEach(
            name -> writers.add(run.spawn(name, new Transactor(run, name)::writeTransactions)));
        run.members.forEach(member -> readers.add(run.spawn(member.name, member::live)));
        readers.add(run.spawn("observer", random -> observer.watch()));
        await("no-start", () -> history.floors.isEmpty() ? Optional.of("nothing was committed") : Optional.empty());
    }

    private void injectFaults() throws Exception {
        long durationMs = run.options.seconds() * 1000L;
        if (broker == null) {
            Run.sleep(durationMs);
        } else {
            // The inputs are named three times, and so are hit most.
            var targets = Stream.of(topics, inputs, inputs).flatMap(List::stream).toList();
            new Nemesis(run, broker, targets).run(durationMs);
            if (run.options.sabotages("open")) {
                broker.post("/topics/txn/partitions/0/append", "{'count':1,'transaction':'open'}");
            }
        }
        run.faulty = false;
        history.note("the faults end");
    }

    private void finishWriting() {
        int transactionsSoFar = history.transactions.size();
        int writesSoFar = history.acknowledged.size();
        await("no-progress", () -> {
            if (history.acknowledged.size() <= writesSoFar + 20) {
                return Optional.of("nothing is acknowledged");
            }
            return TRANSACTIONAL_WRITERS.stream().filter(name -> !hasCommitted(name, transactionsSoFar)).findFirst();
        });
        run.writing = false;
        await("stuck-producer", () -> writers.stream().filter(Thread::isAlive).map(Thread::getName).findFirst());
        await("stuck-stable-offset", () -> observer.findOpenTransaction(partitionsOf(topics)));
    }

    private boolean hasCommitted(String writer, int fromTransaction) {
        return history.transactions.stream().skip(fromTransaction)
            .anyMatch(one -> one.outcome == Outcome.COMMITTED && one.values.get(0).startsWith(writer + "#"));
    }

    private void finishReading() throws InterruptedException {
        var written = Logs.read(run, partitionsOf(inputs), "read_committed");
        long sinceMs = history.nowMs();
        await("stuck-group", () -> observer.findUnfinishedGroup(written, sinceMs));
        await("stuck-stable-offset", () -> observer.findOpenTransaction(partitionsOf(topics)));
        run.reading = false;
        for (var reader : readers) {
            reader.join(30_000);
        }
    }

    private void judge() throws Exception {
        var committed = Logs.read(run, partitionsOf(topics), "read_committed");
        new Verdict(run, history, committed, Logs.read(run, partitionsOf(topics), "read_uncommitted")).check();
        if (broker != null) {
            var offsets = observer.committedOffsets();
            broker.kill();
            broker.start();
            if (!committed.equals(Logs.read(run, partitionsOf(topics), "read_committed"))) {
                history.anomaly("changed-by-restart", "the records");
            }
            if (!offsets.equals(observer.committedOffsets())) {
                history.anomaly("changed-by-restart", "the committed offsets");
            }
        }
        if (history.counts.getOrDefault("transactions " + Outcome.COMMITTED, 0) < 10 || history.reads.size() < 100) {
            history.anomaly("too-little-work", history.counts.toString());
        }
    }

    /** Waits until `trouble` finds nothing wrong, or else records what it found last. */
    private void await(String kind, Callable<Optional<String>> trouble) {
        long deadlineMs = history.nowMs() + (history.anomalies.isEmpty() ? PATIENCE_MS : PATIENCE_AFTER_ANOMALY_MS);
        Optional<String> found = ask(trouble);
        while (found.isPresent() && history.nowMs() < deadlineMs) {
            Run.sleep(500);
            found = ask(trouble);
        }
        found.ifPresent(detail -> history.anomaly(kind, detail));
    }

    private static Optional<String> ask(Callable<Optional<String>> trouble) {
        try {
            return trouble.call();
        } catch (Exception error) {
            return Optional.of(error.toString());
        }
    }
}
