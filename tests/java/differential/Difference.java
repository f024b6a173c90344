package differential;

import static differential.Main.ignored;

import java.util.Set;

/** `edges` are the edge values that the sequence has used so far. */
record Difference(int step, String signature, String detail, Set<String> edges) {
    String headline() {
        return signature + (edges.isEmpty() ? "" : "  given " + edges);
    }

    boolean isIgnored() {
        return ignored.stream().anyMatch(pattern -> pattern.matcher(headline()).find());
    }
}
