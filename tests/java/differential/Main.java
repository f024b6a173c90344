package differential;

import static differential.Profile.PROFILES;
import static differential.Profile.sequence;
import static differential.Struct.struct;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;

/**
 * Sends the same random sequences of requests to Apache Kafka and to another broker, and compares the replies.
 *
 * <pre>
 * scripts/differential [--seed N] [--sequences M]
 *     --threads T      sequences in flight (4)
 *     --seconds S      start no sequence after this time
 *     --profiles A,B   of those in {@link Profile} (all)
 *     --edges N        one choice in N takes an edge value (14); 0 for ordinary values only
 *     --ignore FILE    regexes, one a line: a difference whose headline holds a match is not counted
 *     --acls true      log in, and take permissions away within each sequence: see {@link Guest}
 * </pre>
 *
 * The first two arguments are the addresses of two single-node brokers with id 0 that hold nothing of value.
 *
 * <p>A step is a seed, not a request: each side builds the request from that seed and from the ids, epochs and offsets
 * that its own broker gave it. A difference is shrunk, by dropping steps and edge values, and counts as a kind only if
 * it then shows again in slow replays. A sequence ends where a write has different results.
 *
 * <p>Not compared: message and documentation texts, throttle times, hosts, disk sizes, the order of lists, a fetch's
 * cut-off last batch, a share group's epochs, and which partitions of a topic a member gets. Not sent: valid
 * subscription regexes, changes to broker configs, quotas that would throttle, and anything that waits for a timeout.
 *
 * <p>It exits with 0 if it found no kind, 1 if it found one, and 2 if it could not finish.
 */
public final class Main {
    static final String RUN = "d" + UUID.randomUUID().toString().substring(0, 8);
    static final AtomicLong REQUESTS = new AtomicLong(), DIFFERING = new AtomicLong(), UNREPEATABLE = new AtomicLong();
    static final AtomicInteger NAMES = new AtomicInteger();
    static final Set<String> VERSIONS_SEEN = ConcurrentHashMap.newKeySet(), ERRORS_SEEN = ConcurrentHashMap.newKeySet();
    static final Map<Integer, int[]> COMMON_VERSIONS = new HashMap<>();
    static final List<Kind> KINDS = new CopyOnWriteArrayList<>();
    static List<Pattern> ignored = List.of();
    static int edgeOdds;
    static boolean acls;

    public static void main(String[] args) throws Exception {
        Map<String, String> options = new HashMap<>(Map.of(
                "--seed",
                "1",
                "--sequences",
                "100",
                "--threads",
                "4",
                "--seconds",
                "1000000",
                "--edges",
                "14",
                "--ignore",
                "",
                "--acls",
                "false",
                "--profiles",
                String.join(",", PROFILES.keySet())));
        boolean understood = args.length >= 2 && args.length % 2 == 0;
        for (int i = 2; understood && i < args.length; i += 2) {
            understood = options.put(args[i], args[i + 1]) != null;
        }
        List<String> profiles = List.of(options.get("--profiles").split(","));
        if (!understood || !PROFILES.keySet().containsAll(profiles)) {
            System.err.println("usage: Main KAFKA_HOST:PORT OTHER_HOST:PORT --seed N --sequences M"
                    + " [--threads T] [--seconds S] [--profiles A,B] [--edges N] [--ignore FILE] [--acls true]");
            System.exit(2);
        }
        acls = Boolean.parseBoolean(options.get("--acls"));
        edgeOdds = Integer.parseInt(options.get("--edges"));
        if (!options.get("--ignore").isEmpty()) {
            ignored = Files.readAllLines(Path.of(options.get("--ignore"))).stream()
                    .filter(line -> !line.isBlank() && !line.startsWith("#"))
                    .map(Pattern::compile)
                    .toList();
        }
        negotiate(args[0], args[1]);

        long seed = Long.parseLong(options.get("--seed"));
        long deadline = System.currentTimeMillis() + 1000 * Long.parseLong(options.get("--seconds"));
        int sequences = Integer.parseInt(options.get("--sequences")),
                threads = Integer.parseInt(options.get("--threads"));
        AtomicInteger next = new AtomicInteger(), done = new AtomicInteger();
        Callable<Void> worker = () -> {
            try (Broker kafka = new Broker(args[0]);
                    Broker other = new Broker(args[1])) {
                Pair pair = new Pair(kafka, other);
                for (int i;
                        System.currentTimeMillis() < deadline && (i = next.getAndIncrement()) < sequences;
                        done.incrementAndGet()) {
                    pair.explore(
                            sequence(profiles.get(i % profiles.size()), new SplittableRandom(seed * 1_000_003 + i)));
                }
            }
            return null;
        };
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        boolean failed = false;
        for (Future<Void> result : pool.invokeAll(Collections.nCopies(threads, worker))) {
            try {
                result.get();
            } catch (ExecutionException e) {
                e.getCause().printStackTrace();
                failed = true;
            }
        }
        KINDS.stream().sorted(Comparator.comparing(Kind::headline)).forEach(Kind::print);
        System.out.printf(
                "%d sequences, %d API versions, %d pairs of API and error code, %d differences did not repeat%n",
                done.get(), VERSIONS_SEEN.size(), ERRORS_SEEN.size(), UNREPEATABLE.get());
        System.out.printf("%d requests, %d differing, %d kinds%n", REQUESTS.get(), DIFFERING.get(), KINDS.size());
        System.exit(failed ? 2 : KINDS.isEmpty() ? 0 : 1);
    }

    static void negotiate(String kafka, String other) throws IOException {
        try (Link a = new Link(kafka);
                Link b = new Link(other)) {
            Request ask = new Request("ApiVersions", 0, struct());
            List<Struct> others = b.call(ask).list("ApiKeys");
            for (Struct x : a.call(ask).list("ApiKeys")) {
                for (Struct y : others) {
                    if (x.num("ApiKey") == y.num("ApiKey")) {
                        COMMON_VERSIONS.put((int) x.num("ApiKey"), new int[] {
                            (int) Math.max(x.num("MinVersion"), y.num("MinVersion")),
                            (int) Math.min(x.num("MaxVersion"), y.num("MaxVersion"))
                        });
                    }
                }
            }
        }
    }
}
