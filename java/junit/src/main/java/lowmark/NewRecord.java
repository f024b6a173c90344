package lowmark;

import com.google.gson.JsonElement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A record to write. A null value is a tombstone. Each method returns a new record. */
public final class NewRecord {
    private final Map<String, Object> fields;
    private final List<Map<String, Object>> headers;

    private NewRecord(Map<String, Object> fields, List<Map<String, Object>> headers) {
        this.fields = fields;
        this.headers = headers;
    }

    private static NewRecord empty() {
        return new NewRecord(Map.of(), List.of());
    }

    public static NewRecord of(String key, String value) {
        return empty().with("key", key).with("value", value);
    }

    public static NewRecord ofBytes(byte[] key, byte[] value) {
        return empty().withBytes("key", key).withBytes("value", value);
    }

    /** A record whose value is given as JSON text, for {@link LowmarkAdmin#produceEncoded}. */
    public static NewRecord ofJson(String key, String json) {
        return empty().with("key", key).with("value", Json.GSON.fromJson(json, JsonElement.class));
    }

    public NewRecord header(String name, String value) {
        return withHeader(Json.with(Json.fields("key", name), "value", value));
    }

    public NewRecord headerBytes(String name, byte[] value) {
        return withHeader(Json.fields("key", name, "value_base64", Json.base64(value)));
    }

    /** Without it, the key chooses the partition. */
    public NewRecord partition(int partition) {
        return with("partition", partition);
    }

    public NewRecord timestampMs(long timestampMs) {
        return with("timestamp_ms", timestampMs);
    }

    Map<String, Object> fields() {
        return Json.with(fields, "headers", headers);
    }

    private NewRecord with(String name, Object value) {
        return new NewRecord(Json.with(fields, name, value), headers);
    }

    private NewRecord withBytes(String name, byte[] bytes) {
        return bytes == null ? with(name, null) : with(name + "_base64", Json.base64(bytes));
    }

    private NewRecord withHeader(Map<String, Object> header) {
        var more = new ArrayList<>(headers);
        more.add(header);
        return new NewRecord(fields, more);
    }
}
