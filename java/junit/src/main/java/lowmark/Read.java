package lowmark;

import java.util.Map;

/** Which of a topic's records to read: by default all that are committed, decoded. Each method returns a new one. */
public final class Read {
    final String topic;
    final Map<String, Object> query;

    private Read(String topic, Map<String, Object> query) {
        this.topic = topic;
        this.query = query;
    }

    public static Read topic(String topic) {
        return new Read(topic, Map.of());
    }

    public Read partition(int partition) {
        return with("partition", partition);
    }

    /** Only the records with this key. */
    public Read key(String key) {
        return with("key", key);
    }

    /** Also the records of open and aborted transactions. */
    public Read uncommitted() {
        return with("isolation", "read_uncommitted");
    }

    /** Leaves keys and values as they are stored, and does not ask the registry. */
    public Read undecoded() {
        return with("decode", false);
    }

    private Read with(String name, Object value) {
        return new Read(topic, Json.with(query, name, value));
    }
}
