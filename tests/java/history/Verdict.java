package history;

import history.History.Commit;
import history.History.GroupPartition;
import history.History.Outcome;
import history.History.Place;
import history.History.Read;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.kafka.common.TopicPartition;

/** Holds the history against the final logs, as a reader of committed records and one of all records see them. */
record Verdict(Run run, History history, Logs committed, Logs everything) {
    void check() {
        checkWrites();
        checkOrderOfWrites();
        checkTransactions();
        history.reads.forEach(this::checkRead);
        checkThatAllWasRead();
        for (String style : Run.STYLES) {
            Run.partitionsOf(run.prefix + "in").forEach(partition -> checkCopies(style, partition));
        }
        history.commits.forEach(this::checkOwners);
    }

    private void checkWrites() {
        Map<String, Place> places = new HashMap<>();
        everything.partitions().forEach((partition, log) -> log.forEach((offset, value) -> {
            Place other = places.put(value, new Place(partition, offset));
            if (other != null) {
                history.anomaly("duplicate-write", value + " at " + other + " and " + offset);
            }
            if (!history.sent.contains(value)) {
                history.anomaly("never-written", value);
            }
        }));
        history.acknowledged.forEach((value, place) -> {
            if (!places.containsKey(value)) {
                history.anomaly("lost-write", value + " at " + place);
            } else if (!value.equals(everything.at(place))) {
                history.anomaly("inconsistent-offset", value + " was put at " + place + ", is at " + places.get(value));
            }
        });
    }

    private void checkOrderOfWrites() {
        for (var partition : Run.partitionsOf(run.prefix + "in")) {
            Map<String, Integer> lastByWriter = new HashMap<>();
            everything.of(partition).values().stream().filter(history.acknowledged::containsKey).forEach(value -> {
                String[] writerAndNumber = value.split(":");
                int number = Integer.parseInt(writerAndNumber[1]);
                Integer previous = lastByWriter.put(writerAndNumber[0], number);
                if (previous != null && previous > number) {
                    history.anomaly("reordered-write", value + " in " + partition);
                }
            });
        }
    }

    private void checkTransactions() {
        Set<String> visible = new HashSet<>();
        committed.partitions().values().forEach(log -> visible.addAll(log.values()));
        for (var transaction : history.transactions) {
            var shown = transaction.values.stream().filter(visible::contains).toList();
            boolean isWhole = shown.size() == transaction.values.size();
            String detail = shown + " of " + transaction.values + ", " + transaction.outcome;
            history.count("transactions " + transaction.outcome);
            if (!shown.isEmpty() && !isWhole) {
                history.anomaly("torn-transaction", detail);
            } else if (!shown.isEmpty() && transaction.outcome == Outcome.ABORTED) {
                history.anomaly("abort-was-committed", detail);
            } else if (!isWhole && transaction.outcome == Outcome.COMMITTED) {
                history.anomaly("lost-transaction", detail);
            }
        }
    }

    private void checkRead(Read read) {
        var place = read.place();
        var transaction = history.transactionOf.get(read.value());
        Long expected = committed.of(place.partition()).higherKey(read.previousOffset());
        if (!read.value().equals(everything.at(place))) {
            history.anomaly("inconsistent-offset", read + ", but the log has " + everything.at(place));
        } else if (committed.at(place) == null || transaction != null && transaction.outcome == Outcome.ABORTED) {
            history.anomaly("aborted-read", read.toString());
        } else if (read.previousOffset() >= 0 && !Objects.equals(expected, place.offset())) {
            history.anomaly("poll-out-of-order", read + ", not " + expected);
        }
    }

    private void checkThatAllWasRead() {
        Map<String, Set<Place>> seen = new HashMap<>();
        run.groups().forEach(group -> seen.put(group, new HashSet<>()));
        history.reads.forEach(read -> seen.get(read.group()).add(read.place()));
        for (var member : run.members) {
            for (var partition : Run.partitionsOf(member.topic)) {
                for (long offset : committed.of(partition).keySet()) {
                    if (!seen.get(member.group).contains(new Place(partition, offset))) {
                        history.anomaly("never-read", member.group + " " + partition + "/" + offset);
                    }
                }
            }
        }
    }

    private void checkCopies(String style, TopicPartition input) {
        var output = new TopicPartition(run.prefix + "copy-" + style, (input.partition() + 1) % Run.PARTITIONS);
        Map<Long, String> copied = new HashMap<>();
        long last = -1;
        for (String value : committed.of(output).values()) {
            long offset = Long.parseLong(value.split("[/ ]")[1]);
            String other = copied.put(offset, value);
            if (other != null) {
                history.anomaly("copied-twice", other + " and " + value);
            } else if (offset < last) {
                history.anomaly("copied-out-of-order", value);
            }
            last = offset;
        }
        for (long offset : committed.of(input).keySet()) {
            if (!copied.containsKey(offset)) {
                history.anomaly("never-copied", style + " " + input + "/" + offset);
            }
        }
    }

    /** A member that was put out may not know it yet. But if A commits, then B, then A again, both were owners. */
    private void checkOwners(GroupPartition key, Queue<Commit> commits) {
        commits.stream().collect(Collectors.groupingBy(Commit::tenure)).forEach((tenure, own) -> {
            long fromMs = own.get(0).endMs();
            long toMs = own.get(own.size() - 1).startMs();
            commits.stream()
                .filter(other -> !other.tenure().equals(tenure) && other.startMs() > fromMs && other.endMs() < toMs)
                .findFirst()
                .ifPresent(other -> history.anomaly("two-owners", key + ": " + other + " inside " + tenure));
        });
    }
}
