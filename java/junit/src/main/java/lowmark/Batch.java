package lowmark;

import java.util.List;
import java.util.Locale;
import java.util.Map;

/** One record batch of an exact shape, for {@link LowmarkAdmin#append}. Each method returns a new batch. */
public final class Batch {
    public enum Codec { NONE, GZIP, SNAPPY, LZ4, ZSTD }

    /** What follows a transactional batch: a marker, or for {@code OPEN} nothing. */
    public enum Transaction { COMMIT, ABORT, OPEN }

    /** Where a batch landed. */
    public record Appended(long baseOffset, long lastOffset, Long markerOffset, long nextOffset, Long producerId) {}

    final Map<String, Object> fields;

    private Batch(Map<String, Object> fields) {
        this.fields = fields;
    }

    /** So many records, each with no key and its own offset as its value. */
    public static Batch count(int records) {
        return new Batch(Json.fields("count", records));
    }

    public static Batch of(List<NewRecord> records) {
        return new Batch(Json.fields("records", records.stream().map(NewRecord::fields).toList()));
    }

    /** No records: it only ends an open transaction. */
    public static Batch marker(Transaction outcome) {
        return new Batch(Map.of()).transaction(outcome);
    }

    public Batch codec(Codec codec) {
        return with("codec", codec.name().toLowerCase(Locale.ROOT));
    }

    public Batch transaction(Transaction outcome) {
        return with("transaction", outcome.name().toLowerCase(Locale.ROOT));
    }

    /** Of the records that have none. */
    public Batch timestampMs(long timestampMs) {
        return with("timestamp_ms", timestampMs);
    }

    /** Carries on from this producer's last batch. */
    public Batch producer(long id) {
        return with("producer", Json.fields("id", id));
    }

    public Batch producer(long id, int epoch, int sequence) {
        return with("producer", Json.fields("id", id, "epoch", epoch, "sequence", sequence));
    }

    private Batch with(String name, Object value) {
        return new Batch(Json.with(fields, name, value));
    }
}
