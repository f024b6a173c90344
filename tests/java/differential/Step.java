package differential;

import java.util.Collection;
import java.util.HashSet;
import java.util.Set;

/** `who` is one of two clients. A plain step takes no edge values; `off` names those that shrinking has removed. */
record Step(String action, int who, long seed, boolean plain, Set<String> off) {
    Step without(Collection<String> edges) {
        Set<String> more = new HashSet<>(off);
        more.addAll(edges);
        return new Step(action, who, seed, plain, more);
    }
}
