package history;

import history.History.Outcome;
import history.History.Transaction;
import java.time.Duration;
import java.util.Map;
import java.util.Random;
import java.util.function.BiConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.KafkaException;

/** One transactional id, whose producer is replaced whenever it can do no more. */
final class Transactor {
    private static final int TRANSACTION_TIMEOUT_MS = 12_000;

    /** How a transaction is meant to end. A zombie tries to commit after its successor has started. */
    private enum Fate { CRASH, ABORT, ZOMBIE, COMMIT }

    private final Run run;
    private final History history;
    private final String name;
    private KafkaProducer<String, String> producer;

    Transactor(Run run, String name) {
        this.run = run;
        this.history = run.history;
        this.name = name;
    }

    KafkaProducer<String, String> producer() {
        return producer;
    }

    void open() {
        if (producer != null) {
            return;
        }
        producer = run.producer(
            name, Map.of("transactional.id", run.prefix + name, "transaction.timeout.ms", TRANSACTION_TIMEOUT_MS));
        try {
            producer.initTransactions();
        } catch (RuntimeException error) {
            crash();
            throw error;
        }
    }

    void crash() {
        if (producer != null) {
            producer.close(Duration.ZERO);
        }
        producer = null;
    }

    private Fate drawFate(Random random) {
        int percent = run.faulty ? random.nextInt(100) : 99;
        if (percent < 2) {
            return Fate.CRASH;
        }
        if (percent < 20) {
            return Fate.ABORT;
        }
        return percent < 22 ? Fate.ZOMBIE : Fate.COMMIT;
    }

    /** Runs one transaction, and returns whether it is known to have committed. */
    boolean transact(Random random, BiConsumer<String, Transaction> body) {
        var transaction = new Transaction();
        String id = name + "#" + history.nextSerial();
        Fate fate = drawFate(random);
        history.transactions.add(transaction);
        try {
            producer.beginTransaction();
            body.accept(id, transaction);
            end(id, transaction, fate);
        } catch (KafkaException | IllegalStateException error) {
            history.failed(id, error);
            if (producer != null && fate != Fate.ZOMBIE) {
                abortOrCrash(transaction);
            } else {
                crash();
            }
        }
        history.note(id + " " + transaction.outcome);
        return transaction.outcome == Outcome.COMMITTED;
    }

    private void end(String id, Transaction transaction, Fate fate) {
        switch (fate) {
            case CRASH -> crash();
            case ABORT -> producer.abortTransaction();
            case ZOMBIE -> {
                commitAsZombie();
                history.anomaly("zombie-committed", id);
                transaction.outcome = Outcome.COMMITTED;
            }
            case COMMIT -> {
                transaction.outcome = Outcome.UNKNOWN;
                producer.commitTransaction();
                transaction.outcome = Outcome.COMMITTED;
            }
        }
    }

    private void commitAsZombie() {
        var zombie = producer;
        producer = null;
        try {
            open();
            history.count("zombies");
            zombie.commitTransaction();
        } finally {
            zombie.close(Duration.ZERO);
        }
    }

    private void abortOrCrash(Transaction transaction) {
        try {
            producer.abortTransaction();
            transaction.outcome = Outcome.ABORTED;
        } catch (KafkaException | IllegalStateException fatal) {
            crash();
        }
    }

    void write(Transaction transaction, String topic, int partition, String value) {
        transaction.values.add(value);
        history.transactionOf.put(value, transaction);
        run.send(producer, topic, partition, value);
    }

    /** Writes transactions to the topic "txn", and leaves the last one open for the coordinator to time out. */
    void writeTransactions(Random random) {
        BiConsumer<String, Transaction> body = (id, transaction) -> {
            int size = 2 + random.nextInt(3);
            for (int i = 0; i < size; i++) {
                write(transaction, run.prefix + "txn", random.nextInt(Run.PARTITIONS), id + ":" + i);
                Run.sleep(random.nextInt(150));
            }
            producer.flush();
        };
        while (run.writing) {
            try {
                open();
                transact(random, body);
            } catch (KafkaException error) {
                history.failed(name, error);
            }
            Run.sleep(100);
        }
        if (producer != null) {
            transact(random, body.andThen((id, transaction) -> {
                crash();
                throw new KafkaException("left open");
            }));
        }
    }
}
