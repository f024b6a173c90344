package history;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/** A lowmark process of three brokers, which keeps its ports and its data when it is killed. */
final class Broker {
    static final int NODES = 3;
    private static final int PORTS = NODES + 1;

    final String bootstrap;
    final Path log;
    private final History history;
    private final HttpClient http =
        HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).proxy(HttpClient.Builder.NO_PROXY).build();
    private final List<String> command;
    private final String admin;
    private volatile Process process;

    Broker(Options options, History history, Path folder) {
        this.history = history;
        int port = freePorts();
        log = folder.resolve("broker.log");
        admin = "127.0.0.1:" + (port + NODES);
        bootstrap = String.join(",", IntStream.range(port, port + NODES).mapToObj(one -> "127.0.0.1:" + one).toList());
        command = new ArrayList<>(List.of(
            options.binary(), "serve", "--json", "--free-ports", "--brokers", Integer.toString(NODES),
            "--data-dir", folder.resolve("data").toString(), "--kafka", "127.0.0.1:" + port, "--admin", admin,
            "--set", "fsync=" + (options.seed() % 2 == 0 ? "always" : "never"),
            "--set", "group.consumer.min.session.timeout.ms=6000", "--set", "group.consumer.session.timeout.ms=6000",
            "--set", "group.consumer.min.heartbeat.interval.ms=700",
            "--set", "group.consumer.heartbeat.interval.ms=700"));
        if (options.kafkaVersion() != null) {
            command.addAll(List.of("--kafka-version", options.kafkaVersion()));
        }
    }

    /** The ports lie below those that the system hands out, so that nobody takes them while the broker is down. */
    private static int freePorts() {
        var random = new Random();
        while (true) {
            int first = 20_000 + random.nextInt(10_000);
            if (IntStream.range(first, first + PORTS).allMatch(Broker::isFree)) {
                return first;
            }
        }
    }

    private static boolean isFree(int port) {
        try (var socket = new ServerSocket(port, 1, InetAddress.getLoopbackAddress())) {
            return socket.isBound();
        } catch (IOException taken) {
            return false;
        }
    }

    /** Rules belong to one process, and end with it. */
    Process process() {
        return process;
    }

    void start() throws IOException {
        process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.appendTo(log.toFile())).start();
        if (process.inputReader().readLine() == null) {
            throw new IOException("the broker did not start: " + Files.readString(log));
        }
    }

    void kill() {
        if (process != null) {
            process.destroyForcibly().onExit().join();
        }
    }

    /** Calls the admin API. In `body`, single quotes stand for double ones. */
    String call(String method, String path, String body) throws IOException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create("http://" + admin + "/v1" + path))
            .timeout(Duration.ofSeconds(30))
            .method(method, HttpRequest.BodyPublishers.ofString(body.replace('\'', '"')))
            .build();
        var reply = http.send(request, HttpResponse.BodyHandlers.ofString());
        if (!method.equals("GET")) {
            String refusal = reply.statusCode() == 200 ? "" : " -> " + reply.body();
            history.note("nemesis " + method + " " + path + " " + body + refusal);
        }
        if (reply.statusCode() >= 500) {
            history.anomaly("admin-error", path + ": " + reply.body());
        }
        return reply.body();
    }

    String post(String path, String body) throws IOException, InterruptedException {
        return call("POST", path, body);
    }
}
