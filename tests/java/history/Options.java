package history;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The command line. */
record Options(String binary, long seed, int seconds, boolean late, boolean verbose, String kafkaVersion,
        List<String> faults, List<String> apis, String peer, String sabotage) {
    static final String USAGE = """
        usage: scripts/history [--seeds FIRST-LAST] [OPTIONS]
          --seconds S        how long the faults go on (60)
          --kafka-version V  which Kafka lowmark plays
          --late             also hold EndTxn, TxnOffsetCommit and the like before they apply (KAFKA-17754)
          --only A,B         only these faults, or "none"
          --apis A,B         set rules on these APIs only
          --peer ADDRESS     a control: no faults, against the Kafka at ADDRESS
          --sabotage NAME    make the run fail: uncommitted, idempotence, unclean, open, owners or rewind
          --verbose          print each fault and each client error""";
    private static final List<String> FLAGS = List.of("--late", "--verbose");
    private static final List<String> VALUED = List.of(
        "--binary", "--seed", "--seconds", "--kafka-version", "--only", "--apis", "--peer", "--sabotage");
    private static final List<String> SABOTAGES =
        List.of("", "uncommitted", "idempotence", "unclean", "open", "owners", "rewind");

    static Options parse(String[] arguments) {
        Map<String, String> given = new HashMap<>();
        for (int i = 0; i < arguments.length; i++) {
            if (FLAGS.contains(arguments[i])) {
                given.put(arguments[i], "");
            } else if (VALUED.contains(arguments[i]) && i + 1 < arguments.length) {
                given.put(arguments[i], arguments[++i]);
            } else {
                throw new IllegalArgumentException("cannot make sense of " + arguments[i]);
            }
        }
        String sabotage = given.getOrDefault("--sabotage", "");
        if (!SABOTAGES.contains(sabotage)) {
            throw new IllegalArgumentException("no sabotage is called " + sabotage);
        }
        return new Options(
            given.get("--binary"),
            Long.parseLong(given.getOrDefault("--seed", "1")),
            Integer.parseInt(given.getOrDefault("--seconds", "60")),
            given.containsKey("--late"),
            given.containsKey("--verbose"),
            given.get("--kafka-version"),
            listed(given.get("--only"), Nemesis.FAULTS),
            listed(given.get("--apis"), Nemesis.APIS),
            given.get("--peer"),
            sabotage);
    }

    private static List<String> listed(String text, List<String> otherwise) {
        return text == null ? otherwise : List.of(text.split(","));
    }

    boolean sabotages(String name) {
        return sabotage.equals(name);
    }
}
