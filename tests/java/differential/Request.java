package differential;

import java.util.Set;
import java.util.function.Consumer;

/** `learn` updates the side's knowledge from the reply. */
record Request(String api, int version, Struct body, Consumer<Struct> learn) {
    Request(String api, int version, Struct body) {
        this(api, version, body, reply -> {});
    }

    Request then(Consumer<Struct> learn) {
        return new Request(api, version, body, learn);
    }

    static final Set<String> READS = Set.of(
            "Fetch",
            "ListOffsets",
            "OffsetForLeaderEpoch",
            "OffsetFetch",
            "FindCoordinator",
            "Heartbeat",
            "ConsumerGroupDescribe",
            "ShareGroupDescribe",
            "ElectLeaders");

    static boolean writes(String api) {
        return !READS.contains(api) && !api.startsWith("Describe") && !api.startsWith("List");
    }
}
