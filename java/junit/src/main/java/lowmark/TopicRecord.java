package lowmark;

import java.util.List;

/**
 * A record that was read. If it has a schema id, that key or value was decoded, and is JSON text. If decoding failed,
 * it is as stored, and the error says why.
 *
 * @param marker {@code commit} or {@code abort} for a transaction marker, which only stored records include
 */
public record TopicRecord(
        int partition,
        long offset,
        long timestampMs,
        byte[] keyBytes,
        byte[] valueBytes,
        List<Header> headers,
        Integer keySchemaId,
        Integer valueSchemaId,
        String keyError,
        String valueError,
        String marker) {

    public record Header(String key, byte[] valueBytes) {
        /** The value as UTF-8 text, or null. */
        public String value() {
            return Json.text(valueBytes);
        }
    }

    /** The key as UTF-8 text, or null. */
    public String key() {
        return Json.text(keyBytes);
    }

    /** The value as UTF-8 text, or null. */
    public String value() {
        return Json.text(valueBytes);
    }

    @Override
    public String toString() {
        return "TopicRecord[" + partition + "@" + offset + ", key=" + key() + ", value=" + value() + "]";
    }
}
