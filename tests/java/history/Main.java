package history;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.kafka.common.utils.Utils;

/**
 * Runs Apache Kafka's Java clients against lowmark under seeded faults, and checks the history that they saw.
 *
 * <p>The seed fixes the faults and their order, not the threads' timing. The exit status is 1 after an anomaly, or with
 * too little work to judge. The folder with the broker's data, its log and the timeline is then kept.
 */
public final class Main {
    private static final int DETAILS_PER_KIND = 3;

    private Main() { }

    public static void main(String[] arguments) throws IOException {
        Options options;
        try {
            options = Options.parse(arguments);
        } catch (IllegalArgumentException error) {
            System.err.println(error.getMessage() + "\n" + Options.USAGE);
            System.exit(2);
            return;
        }
        var history = new History(options.verbose());
        Path folder = Files.createTempDirectory("lowmark-history");
        try {
            play(options, history, folder);
        } catch (Exception error) {
            error.printStackTrace();
            history.anomaly("run-failed", error.toString());
        }
        report(options, history);
        if (history.anomalies.isEmpty()) {
            Utils.delete(folder.toFile());
            System.exit(0);
        }
        Files.write(folder.resolve("timeline.txt"), history.timeline);
        System.out.println("kept " + folder);
        System.exit(1);
    }

    private static void play(Options options, History history, Path folder) throws Exception {
        if (options.peer() != null) {
            new Workload(new Run(options, history, options.peer()), null).play();
            return;
        }
        var broker = new Broker(options, history, folder);
        Runtime.getRuntime().addShutdownHook(new Thread(broker::kill));
        try {
            broker.start();
            new Workload(new Run(options, history, broker.bootstrap), broker).play();
        } finally {
            broker.kill();
            for (String line : Files.readAllLines(broker.log)) {
                if (line.contains("panicked")) {
                    history.anomaly("panic", line);
                }
            }
        }
    }

    private static void report(Options options, History history) {
        System.out.println("counts: " + history.counts);
        System.out.println("client errors: " + history.errors);
        history.anomalies.forEach((kind, details) -> details.stream().limit(DETAILS_PER_KIND)
            .forEach(detail -> System.out.printf("%s (%d in all): %.700s%n", kind, details.size(), detail)));
        System.out.printf("%s seed %d: %d faults, %d acknowledged writes, %d transactions, %d reads, %d commits%n",
            history.anomalies.isEmpty() ? "ok" : "FAULT", options.seed(), history.counts.getOrDefault("faults", 0),
            history.acknowledged.size(), history.transactions.size(), history.reads.size(),
            history.counts.getOrDefault("commits", 0));
    }
}
