package differential;

import static differential.Main.ERRORS_SEEN;
import static differential.Request.writes;
import static differential.Struct.clip;
import static differential.Struct.errors;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;

/** Compares the two brokers' replies to one step. */
final class Comparison {
    /** The fields that name an element of a list. */
    static final List<String> KEYS = List.of(
            "Name",
            "Topic",
            "TopicName",
            "ResourceName",
            "GroupId",
            "TransactionalId",
            "Key",
            "PartitionIndex",
            "Partition",
            "PartitionId",
            "Index",
            "BatchIndex",
            "MemberId",
            "TopicId",
            "FirstOffset",
            "Base",
            "ProducerId");

    /** After a write differs in one of these, all that follows would differ too. */
    static final String DECISIVE_FIELDS = "Assignment.*|.*AcquiredRecords.*|.*BaseOffset|GenerationId|ProducerEpoch";

    final Outcome outcome;
    final int step;
    final Set<String> edges;
    String api;
    boolean diverged;

    Comparison(Outcome outcome, int step, Set<String> edges) {
        this.outcome = outcome;
        this.step = step;
        this.edges = edges;
    }

    void replies(String api, Struct kafka, Struct other) {
        this.api = api;
        int before = outcome.differences().size();
        compare("", "", kafka, other);
        errors(kafka).forEach(error -> ERRORS_SEEN.add(api + error));
        if (outcome.differences().size() == before) {
            outcome.transcript().add("    both:  " + api + " " + clip(kafka, 220));
        } else {
            outcome.transcript().add("    kafka: " + api + " " + clip(kafka, 700));
            outcome.transcript().add("    other: " + api + " " + clip(other, 700));
        }
    }

    /** `shape` is the path without the keys of list elements, except the names of configs. */
    void compare(String shape, String path, Object a, Object b) {
        if (Objects.equals(a, b)) {
            return;
        }
        if (a instanceof Struct x && b instanceof Struct y) {
            if (x.containsKey("Outcome") || y.containsKey("Outcome")) {
                report(
                        "outcome",
                        "",
                        x.getOrDefault("Outcome", "answers " + errors(x)),
                        y.getOrDefault("Outcome", "answers " + errors(y)),
                        true);
                return;
            }
            for (String name : x.keySet()) {
                if (name.endsWith("ErrorCode") && !x.get(name).equals(y.get(name))) {
                    report(shape + name, path + name, x.get(name), y.get(name), true);
                    return;
                }
            }
            for (String name : x.keySet()) {
                String dot = x.get(name) instanceof Struct && y.get(name) instanceof Struct ? "." : "";
                compare(shape + name + dot, path + name + dot, x.get(name), y.get(name));
            }
        } else if (a instanceof List<?> x
                && b instanceof List<?> y
                && !x.isEmpty()
                && !y.isEmpty()
                && x.get(0) instanceof Struct) {
            Map<String, Object> left = byKey(x), right = byKey(y);
            Set<String> keys = new TreeSet<>(left.keySet());
            keys.addAll(right.keySet());
            for (String key : keys) {
                boolean both = left.containsKey(key) && right.containsKey(key);
                String element = shape.endsWith("Configs") && both ? "[" + key + "]" : "[]", dot = both ? "." : "";
                compare(
                        shape + element + dot,
                        path + "[" + key + "]" + dot,
                        left.getOrDefault(key, "absent"),
                        right.getOrDefault(key, "absent"));
            }
        } else {
            report(shape, path, a, b, !errors(a).equals(errors(b)) || shape.matches(DECISIVE_FIELDS));
        }
    }

    static Map<String, Object> byKey(List<?> elements) {
        Map<String, Object> result = new HashMap<>();
        for (Object element : elements) {
            String key = KEYS.stream()
                    .map(((Struct) element)::get)
                    .filter(Objects::nonNull)
                    .findFirst()
                    .orElse("")
                    .toString();
            while (result.containsKey(key)) {
                key += "'";
            }
            result.put(key, element);
        }
        return result;
    }

    void report(String shape, String path, Object a, Object b, boolean decisive) {
        diverged |= decisive && writes(api);
        String values = a instanceof Long x && b instanceof Long y && x >= 0 && y >= 0
                ? "other is " + (y < x ? "lower" : "higher")
                : "kafka " + outline(a) + ", other " + outline(b);
        outcome.differences()
                .add(new Difference(
                        step,
                        api + " " + shape + ": " + values,
                        path + ": kafka " + clip(a, 300) + ", other " + clip(b, 300),
                        edges));
    }

    static String outline(Object value) {
        if (value instanceof Long n) {
            return n < 0 ? n.toString() : "n";
        }
        if (value instanceof List<?> list) {
            return list.isEmpty() ? "[]" : "[..]";
        }
        if (value instanceof Struct) {
            return "{..}";
        }
        return value instanceof String text
                ? "'" + clip(text.replaceAll("\\d+", "n"), 60) + "'"
                : String.valueOf(value);
    }
}
