import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.regex.Pattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's own command-line tools in this JVM, and checks each one's exit status and output.
 *
 * <p>The argument is the address of a fresh broker whose id is 0.
 */
public final class Tools {
    private static final String GROUPS = "consumer.group.ConsumerGroupCommand";
    private static final String REASSIGN = "reassign.ReassignPartitionsCommand";
    private static final PrintStream REPORT = System.out;

    private final String servers;
    private int commands;
    private int failures;

    private Tools(String servers) {
        this.servers = servers;
    }

    public static void main(String[] args) throws Exception {
        Exit.setShutdownHookAdder((name, hook) -> {});
        Tools tools = new Tools(args[0]);
        tools.topicsAndRecords();
        tools.configs();
        tools.groups();
        tools.offsetsAndLoad();
        tools.transactions();
        tools.cluster();
        tools.shareGroups();
        tools.expect("TopicCommand", "--delete --topic orders", "");
        REPORT.println((tools.commands - tools.failures) + " of " + tools.commands + " commands passed");
        System.exit(tools.failures == 0 ? 0 : 1);
    }

    private void topicsAndRecords() throws Exception {
        expect("TopicCommand", "--create --topic orders --partitions 2 --config retention.ms=3600000", "Created");
        expect("TopicCommand", "--alter --topic orders --partitions 3", "");
        expect("TopicCommand", "--describe --topic orders", "PartitionCount: 3");
        expect("TopicCommand", "--list", "orders");
        expect("TopicCommand", "--describe --topic orders --under-min-isr-partitions", "");
        System.setIn(new ByteArrayInputStream("a:1\nb:2\nc:3\nd:4\ne:5\nf:6\n".getBytes(StandardCharsets.UTF_8)));
        expect(
                "ConsoleProducer",
                "--topic orders --reader-property parse.key=true --reader-property key.separator=:",
                "");
        expect(
                "consumer.ConsoleConsumer",
                "--topic orders --from-beginning --max-messages 6 --group orders-g --timeout-ms 30000",
                "total of 6");
        expect(
                "consumer.ConsoleConsumer",
                "--topic orders --from-beginning --max-messages 6 --group orders-n --timeout-ms 30000"
                        + " --command-property group.protocol=consumer",
                "total of 6");
        expect(
                "consumer.ConsoleConsumer",
                "--topic orders --max-messages 6 --timeout-ms 30000 --command-property"
                        + " auto.offset.reset=by_duration:PT10M",
                "total of 6");
        expect(
                "consumer.ConsoleConsumer",
                "--topic __consumer_offsets --from-beginning --timeout-ms 30000 --max-messages 3 --formatter"
                        + " org.apache.kafka.tools.consumer.OffsetsMessageFormatter",
                "\"group\":\"orders-g\"");
    }

    private void configs() throws Exception {
        expect(
                "ConfigCommand",
                "--alter --topic orders --add-config max.message.bytes=2000000,cleanup.policy=[delete]",
                "Completed");
        expect("ConfigCommand", "--describe --all --topic orders", "retention.ms=3600000");
        expect("ConfigCommand", "--describe --all --broker 0", "num.partitions=");
        expect("ConfigCommand", "--alter --broker 0 --add-config log.cleaner.threads=1", "Completed");
        expect("ConfigCommand", "--alter --group orders-n --add-config consumer.session.timeout.ms=50000", "Completed");
        expect("ConfigCommand", "--describe --all --group orders-n", "consumer.session.timeout.ms=");
        expect("ConfigCommand", "--describe --entity-type groups", "orders-n");
        expect("ConfigCommand", "--alter --client orders --add-config producer_byte_rate=1024", "Completed");
        expect("ConfigCommand", "--describe --entity-type users", "");
        expect("ConfigCommand", "--alter --user orders --add-config SCRAM-SHA-256=[password=test-only]", "Completed");
    }

    private void groups() throws Exception {
        expect(GROUPS, "--list --state --type", "orders-g");
        expect(GROUPS, "--describe --group orders-g --verbose", "LAG");
        expect(GROUPS, "--describe --group orders-n --state --verbose", "Empty");
        expect(GROUPS, "--reset-offsets --group orders-g --topic orders --to-earliest --execute", "NEW-OFFSET");
        expect(GROUPS, "--reset-offsets --group orders-n --all-topics --shift-by -1 --execute", "NEW-OFFSET");
        expect(GROUPS, "--reset-offsets --group orders-new --topic orders --by-duration PT1H --execute", "NEW-OFFSET");
        expect(GROUPS, "--delete-offsets --group orders-g --topic orders:0", "Successful");
        expect("GroupsCommand", "--list", "orders-n +Consumer +consumer");
        expect(GROUPS, "--delete --group orders-g", "successful");
    }

    private void offsetsAndLoad() throws Exception {

        for (String time : List.of("earliest", "latest", "max-timestamp", "earliest-local", "1000")) {
            expect("GetOffsetShell", "--topic orders --time " + time, "orders:\\d:\\d");
        }
        expect("GetOffsetShell", "--topic orders --time latest-tiered", "\\A\\s*\\z");
        expect("GetOffsetShell", "--topic orders --time earliest-pending-upload", "\\A\\s*\\z");
        expect(
                "ProducerPerformance",
                "--topic orders --num-records 2000 --record-size 100 --throughput -1",
                "2000 records sent");
        expect(
                "ProducerPerformance",
                "--topic orders --num-records 2000 --record-size 100 --throughput -1 --transactional-id orders-perf"
                        + " --transaction-duration-ms 20",
                "2000 records sent");
        expect("ConsumerPerformance", "--topic orders --num-records 2000", "start.time.*, \\d{4},");
        expect(
                "DeleteRecordsCommand",
                "--offset-json-file "
                        + file("{'version':1,'partitions':[{'topic':'orders','partition':0,'offset':1}]}"),
                "low_watermark: 1");
    }

    private void transactions() throws Exception {
        var open = new KafkaProducer<>(
                Map.<String, Object>of("bootstrap.servers", servers, "transactional.id", "orders-tx"),
                new StringSerializer(),
                new StringSerializer());
        open.initTransactions();
        open.beginTransaction();
        long offset =
                open.send(new ProducerRecord<>("orders", 0, "k", "v")).get().offset();
        expect("TransactionsCommand", "list", "orders-tx[^\\n]*Ongoing");
        expect("TransactionsCommand", "describe --transactional-id orders-tx", "Ongoing[^\\n]*orders-0");
        expect("TransactionsCommand", "describe-producers --topic orders --partition 0", "\\s" + offset + "\\s");
        expect("TransactionsCommand", "find-hanging --broker-id 0 --topic orders", "Topic");
        expect("TransactionsCommand", "abort --topic orders --partition 0 --start-offset " + offset, "");
        expect("TransactionsCommand", "forceTerminateTransaction --transactionalId orders-tx", "");
        expect(
                "consumer.ConsoleConsumer",
                "--topic __transaction_state --from-beginning --timeout-ms 30000 --max-messages 3 --formatter"
                        + " org.apache.kafka.tools.consumer.TransactionLogMessageFormatter",
                "\"transactionalId\":\"orders-");
    }

    private void cluster() throws Exception {
        expectFailure("AclCommand", "--list", "SecurityDisabledException");
        expect("FeatureCommand", "describe", "metadata.version");
        expect("FeatureCommand", "upgrade --feature group.version=1 --dry-run", "can be upgraded");
        expect("LogDirsCommand", "--describe --topic-list orders", "orders-0");
        String plan = file("{'version':1,'partitions':[{'topic':'orders','partition':0,'replicas':[0]}]}");
        expect(
                REASSIGN,
                "--generate --broker-list 0 --topics-to-move-json-file "
                        + file("{'version':1,'topics':[{'topic':'orders'}]}"),
                "Proposed");
        expect(REASSIGN, "--execute --reassignment-json-file " + plan, "Successfully started");
        expect(REASSIGN, "--verify --reassignment-json-file " + plan, "is completed.*Clearing topic-level");
        expect(REASSIGN, "--list", "No partition reassignments");
        expect(
                "LeaderElectionCommand",
                "--election-type preferred --topic orders --partition 0",
                "Valid replica already");
        expect("BrokerApiVersionsCommand", "", "Produce\\(0\\)");
        expect("ClusterTool", "cluster-id", "Cluster ID");
        expect("ClusterTool", "list-endpoints --include-fenced-brokers", "unfenced");
    }

    private void shareGroups() throws Exception {
        expect(
                "consumer.group.ShareGroupCommand",
                "--reset-offsets --group orders-s --topic orders --to-earliest --execute",
                "NEW-OFFSET");
        expect(
                "consumer.ConsoleShareConsumer",
                "--topic orders --group orders-s --max-messages 3 --timeout-ms 30000",
                "total of 3");
        expect("consumer.group.ShareGroupCommand", "--list", "orders-s");
        expect("streams.StreamsGroupCommand", "--list", "");
    }

    private void expect(String tool, String arguments, String pattern) throws ReflectiveOperationException {
        check(tool, arguments, true, pattern);
    }

    private void expectFailure(String tool, String arguments, String pattern) throws ReflectiveOperationException {
        check(tool, arguments, false, pattern);
    }

    private void check(String tool, String arguments, boolean succeeds, String pattern)
            throws ReflectiveOperationException {
        var output = new ByteArrayOutputStream();
        var capture = new PrintStream(output, true, StandardCharsets.UTF_8);
        System.setOut(capture);
        System.setErr(capture);
        int status = run(tool, arguments);
        String text = output.toString(StandardCharsets.UTF_8);
        commands++;
        if ((status == 0) != succeeds
                || !Pattern.compile(pattern, Pattern.DOTALL).matcher(text).find()) {
            failures++;
            REPORT.println("FAIL " + tool + " " + arguments + ": status " + status + ", wanted /" + pattern + "/");
            text.lines().limit(10).forEach(line -> REPORT.println("    " + line));
        }
    }

    /** Returns the tool's exit status. */
    private int run(String tool, String arguments) throws ReflectiveOperationException {
        List<String> words = new ArrayList<>(arguments.isEmpty() ? List.of() : List.of(arguments.split(" ")));
        // This one takes the address after its subcommand.
        words.addAll(tool.equals("ClusterTool") ? 1 : 0, List.of("--bootstrap-server", servers));
        var status = new AtomicReference<Integer>();
        Exit.setExitProcedure((code, message) -> {
            status.compareAndSet(null, code);
            throw new Error("the tool exits");
        });
        try {
            var main = Class.forName("org.apache.kafka.tools." + tool).getMethod("main", String[].class);
            main.invoke(null, (Object) words.toArray(String[]::new));
            return 0;
        } catch (InvocationTargetException thrown) {
            if (status.compareAndSet(null, 1)) {
                System.err.println(thrown.getCause());
            }
            return status.get();
        }
    }

    /** Writes JSON that is given with single quotes to a temporary file, and returns its path. */
    private static String file(String json) throws IOException {
        Path path = Files.createTempFile("tools", ".json");
        path.toFile().deleteOnExit();
        return Files.writeString(path, json.replace('\'', '"')).toString();
    }
}
