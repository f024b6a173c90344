package history;

import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.LogTruncationException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.UnknownServerException;

/** All that the clients saw, and what was found wrong with it. Every thread writes here. */
final class History {
    enum Outcome { ABORTED, UNKNOWN, COMMITTED }

    static final class Transaction {
        final List<String> values = new CopyOnWriteArrayList<>();
        volatile Outcome outcome = Outcome.ABORTED;
    }

    record Place(TopicPartition partition, long offset) {
        static Place of(ConsumerRecord<?, ?> record) {
            return new Place(new TopicPartition(record.topic(), record.partition()), record.offset());
        }
    }

    record Read(String group, Place place, String value, long previousOffset) { }

    /** A commit that the coordinator accepted. A tenure is one member's unbroken ownership of the partition. */
    record Commit(String tenure, long startMs, long endMs) { }

    record GroupPartition(String group, TopicPartition partition) { }

    final Set<String> sent = ConcurrentHashMap.newKeySet();
    final Map<String, Place> acknowledged = new ConcurrentHashMap<>();
    final Map<String, Transaction> transactionOf = new ConcurrentHashMap<>();
    final Queue<Transaction> transactions = new ConcurrentLinkedQueue<>();
    final Queue<Read> reads = new ConcurrentLinkedQueue<>();
    final Map<GroupPartition, Queue<Commit>> commits = new ConcurrentHashMap<>();
    /** The highest offset known to be committed. */
    final Map<GroupPartition, Long> floors = new ConcurrentHashMap<>();
    /** Plain commits that were under way while a request was held. As in Kafka, they may arrive after later ones. */
    final Set<String> mayArriveLate = ConcurrentHashMap.newKeySet();
    final Map<String, Set<String>> anomalies = new ConcurrentSkipListMap<>();
    final Map<String, Integer> counts = new ConcurrentSkipListMap<>();
    final Map<String, Integer> errors = new ConcurrentSkipListMap<>();
    final Queue<String> timeline = new ConcurrentLinkedQueue<>();

    private final AtomicInteger holdsBegun = new AtomicInteger();
    private final AtomicInteger holdsInPlace = new AtomicInteger();
    private final AtomicInteger serial = new AtomicInteger();
    private final long beganNs = System.nanoTime();
    private final boolean verbose;

    History(boolean verbose) {
        this.verbose = verbose;
    }

    long nowMs() {
        return (System.nanoTime() - beganNs) / 1_000_000;
    }

    int nextSerial() {
        return serial.incrementAndGet();
    }

    void count(String what) {
        counts.merge(what, 1, Integer::sum);
    }

    void note(String text) {
        String line = nowMs() + " " + text;
        timeline.add(line);
        if (verbose) {
            System.out.println(line);
        }
    }

    void anomaly(String kind, String detail) {
        if (anomalies.computeIfAbsent(kind, unused -> new ConcurrentSkipListSet<>()).add(detail)) {
            note("ANOMALY " + kind + ": " + detail);
        }
    }

    /** Records a client's error. Most are what the faults are meant to cause. */
    void failed(String who, Throwable error) {
        Throwable cause = error;
        while (cause.getCause() != null) {
            cause = cause.getCause();
        }
        errors.merge(cause.getClass().getSimpleName(), 1, Integer::sum);
        note(who + ": " + cause);
        if (cause instanceof UnknownServerException || cause instanceof LogTruncationException) {
            anomaly("unexpected-error", who + ": " + cause);
        }
    }

    void beginHoldingGroupRequests() {
        holdsInPlace.incrementAndGet();
        holdsBegun.incrementAndGet();
    }

    void endHoldingGroupRequests() {
        holdsInPlace.decrementAndGet();
    }

    /** The result tells later whether a rule that holds a group's requests has been in place since now. */
    BooleanSupplier watchHolds() {
        int before = holdsBegun.get();
        boolean wasInPlace = holdsInPlace.get() > 0;
        return () -> wasInPlace || holdsBegun.get() != before;
    }
}
