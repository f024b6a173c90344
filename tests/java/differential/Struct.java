package differential;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import org.apache.kafka.common.protocol.Errors;

/** A message or a part of one, under the field names of Kafka's JSON specs. */
@SuppressWarnings("serial")
final class Struct extends LinkedHashMap<String, Object> {
    long num(String name) {
        return ((Number) get(name)).longValue();
    }

    String str(String name) {
        return (String) get(name);
    }

    @SuppressWarnings("unchecked")
    List<Struct> list(String name) {
        return get(name) == null ? List.of() : (List<Struct>) get(name);
    }

    static Struct struct(Object... namesAndValues) {
        Struct struct = new Struct();
        for (int i = 0; i < namesAndValues.length; i += 2) {
            struct.put((String) namesAndValues[i], namesAndValues[i + 1]);
        }
        return struct;
    }

    /** The error codes anywhere in a reply, other than NONE. */
    static Set<Errors> errors(Object value) {
        if (value instanceof Errors error) {
            return error == Errors.NONE ? Set.of() : Set.of(error);
        }
        Collection<?> parts = value instanceof Struct s ? s.values() : value instanceof List<?> list ? list : List.of();
        return parts.stream().flatMap(part -> errors(part).stream()).collect(Collectors.toCollection(TreeSet::new));
    }

    static String clip(Object value, int length) {
        String text = String.valueOf(value).replaceAll("(.)\\1{20,}", "$1$1$1...");
        return text.length() > length ? text.substring(0, length) + "..." : text;
    }
}
