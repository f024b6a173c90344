package lowmark;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** A {@code lowmark serve} that cannot outlive this JVM: it stops when its stdin closes. */
final class Server {
    /** Stopping may include flushing a large data folder. */
    private static final int STOP_SECONDS = 60;

    record Addresses(String kafka, String rpc, String registry, String admin) {}

    final Addresses addresses;
    private final Process process;
    private final Path logFile;
    private String finalLog;

    Server(List<String> flags) {
        try {
            var command = new ArrayList<>(List.of(Binary.find(), "serve", "--free-ports", "--json"));
            command.add("--stop-with-stdin");
            command.addAll(flags);
            logFile = Files.createTempFile("lowmark-", ".log");
            logFile.toFile().deleteOnExit();
            var builder = new ProcessBuilder(command).redirectError(logFile.toFile());
            builder.environment().putIfAbsent("LOWMARK_KAFKA_VERSION", "4.4");
            process = builder.start();
            String line = process.inputReader(StandardCharsets.UTF_8).readLine();
            if (line == null) {
                stop();
                throw new LowmarkException("lowmark did not start:\n" + log().strip());
            }
            addresses = Json.GSON.fromJson(line, Addresses.class);
        } catch (IOException error) {
            throw new LowmarkException("lowmark did not start: " + error.getMessage(), error);
        }
    }

    long pid() {
        return process.pid();
    }

    boolean isRunning() {
        return process.isAlive();
    }

    synchronized String log() {
        try {
            return finalLog != null ? finalLog : new String(Files.readAllBytes(logFile), StandardCharsets.UTF_8);
        } catch (IOException error) {
            throw new LowmarkException("cannot read " + logFile, error);
        }
    }

    /** Returns the exit status. It may be called again. */
    synchronized int stop() {
        try {
            process.getOutputStream().close();
            process.onExit().completeOnTimeout(process, STOP_SECONDS, TimeUnit.SECONDS).join();
            int status = process.destroyForcibly().onExit().join().exitValue();
            finalLog = log();
            Files.deleteIfExists(logFile);
            return status;
        } catch (IOException error) {
            throw new LowmarkException("cannot stop lowmark: " + error.getMessage(), error);
        }
    }
}
