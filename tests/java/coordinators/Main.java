package coordinators;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Runs Apache Kafka's Java clients against the coordinators. Its arguments are the Kafka and the admin address. */
public final class Main {
    interface Case {
        void run(Rig rig) throws Exception;
    }

    private static final Map<String, Case> CASES = new TreeMap<>(Map.of(
        "each-transaction-has-its-own-epoch", Transactions::eachHasItsOwnEpoch,
        "a-producer-recovers-from-a-timeout", Transactions::recoversFromATimeout,
        "a-late-commit-spares-the-next-transaction", Transactions::aLateCommitSparesTheNext,
        "offsets-commit-under-an-earlier-member-epoch", Transactions::commitsUnderAnEarlierMemberEpoch,
        "only-released-records-come-again", ShareGroups::onlyReleasedRecordsComeAgain,
        "a-renewed-lock-outlasts-the-first", ShareGroups::aRenewedLockOutlastsTheFirst,
        "aborted-records-are-not-shared", ShareGroups::abortedRecordsAreNotShared,
        "share-groups-are-administered", ShareGroups::areAdministered));

    private Main() {
    }

    public static void main(String[] arguments) throws Exception {
        List<String> chosen = List.of(arguments).subList(2, arguments.length);
        for (var entry : CASES.entrySet()) {
            if (chosen.isEmpty() || chosen.contains(entry.getKey())) {
                try (var rig = new Rig(arguments[0], arguments[1], entry.getKey())) {
                    entry.getValue().run(rig);
                }
                System.out.println("passed " + entry.getKey());
            }
        }
    }
}
