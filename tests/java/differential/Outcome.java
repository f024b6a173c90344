package differential;

import java.util.List;
import java.util.Optional;
import java.util.Set;

/** `edges` has an entry for each step that was reached. */
record Outcome(List<String> transcript, List<Set<String>> edges, List<Difference> differences) {
    Optional<Difference> find(String signature) {
        return differences.stream().filter(d -> d.signature().equals(signature)).findFirst();
    }
}
