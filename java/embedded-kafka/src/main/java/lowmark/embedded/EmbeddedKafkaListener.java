package lowmark.embedded;

import java.net.URL;
import java.util.List;
import lowmark.LowmarkBroker;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;

/** Warns if Kafka's own classes come before ours, and explains failed tests. JUnit finds it by itself. */
public final class EmbeddedKafkaListener implements TestExecutionListener {
    private static final List<String> HIDDEN_CLASSES = List.of(
            "org/apache/kafka/common/test/KafkaClusterTestKit.class",
            "kafka/testkit/KafkaClusterTestKit.class",
            "org/springframework/kafka/test/EmbeddedKafkaZKBroker.class");

    @Override
    public void testPlanExecutionStarted(TestPlan plan) {
        String own = origin("lowmark/embedded/EmbeddedCluster.class");
        HIDDEN_CLASSES.stream()
                .map(EmbeddedKafkaListener::origin)
                .filter(winner -> !winner.equals(own))
                .findFirst()
                .ifPresent(winner -> System.err.printf("""
                        ********************************************************************************
                        WARNING: lowmark-embedded-kafka has NO EFFECT, and @EmbeddedKafka starts real Kafka.
                        This comes before it on the class path: %s
                        List lowmark-embedded-kafka first among the test dependencies.
                        ********************************************************************************
                        """, winner));
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        if (result.getStatus() != TestExecutionResult.Status.FAILED) {
            return;
        }
        for (LowmarkBroker broker : EmbeddedCluster.RUNNING) {
            System.err.printf("lowmark at %s, as %s failed:%n%s",
                    broker.bootstrapServers(), test.getDisplayName(), broker.why().report());
        }
    }

    /** The jar or folder that a class is loaded from. */
    private static String origin(String resource) {
        URL url = EmbeddedKafkaListener.class.getClassLoader().getResource(resource);
        return String.valueOf(url).replace(resource, "");
    }
}
