package differential;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** The new differences in the last reply of a shrunk sequence. */
record Kind(List<Difference> differences, List<String> transcript, AtomicInteger count) {
    String headline() {
        return differences.get(0).headline();
    }

    boolean explains(Difference other) {
        return differences.stream()
                .anyMatch(d ->
                        d.signature().equals(other.signature()) && other.edges().containsAll(d.edges()));
    }

    void print() {
        System.out.println("KIND " + headline() + "  (seen " + count + ")");
        transcript.forEach(line -> System.out.println("    " + line));
        differences.forEach(d -> System.out.println("    ! " + d.detail()));
        System.out.println();
    }
}
