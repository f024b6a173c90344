package lowmark;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonDeserializer;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.Strictness;
import com.google.gson.reflect.TypeToken;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Between this package's types and the admin API's JSON. */
final class Json {
    static final Gson GSON = new GsonBuilder()
            .setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES)
            .setStrictness(Strictness.STRICT)
            .serializeNulls()
            .registerTypeAdapter(TopicRecord.class,
                    (JsonDeserializer<TopicRecord>) (json, type, context) -> record(json.getAsJsonObject()))
            .create();

    private Json() {}

    /** Names and values in turn. A field whose value is null is left out. */
    static Map<String, Object> fields(Object... namesAndValues) {
        var fields = new LinkedHashMap<String, Object>();
        for (int i = 0; i < namesAndValues.length; i += 2) {
            if (namesAndValues[i + 1] != null) {
                fields.put((String) namesAndValues[i], namesAndValues[i + 1]);
            }
        }
        return fields;
    }

    /** A copy with one more field. */
    static Map<String, Object> with(Map<String, Object> fields, String name, Object value) {
        var copy = new LinkedHashMap<>(fields);
        copy.put(name, value);
        return Collections.unmodifiableMap(copy);
    }

    static <T> T as(Class<T> type, JsonElement json) {
        return GSON.fromJson(json, type);
    }

    static <T> List<T> listOf(Class<T> type, JsonElement json) {
        return GSON.fromJson(json, TypeToken.getParameterized(List.class, type).getType());
    }

    static JsonElement field(String name, JsonElement object) {
        return object.getAsJsonObject().get(name);
    }

    static String base64(byte[] bytes) {
        return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
    }

    private static TopicRecord record(JsonObject json) {
        List<TopicRecord.Header> headers = json.getAsJsonArray("headers").asList().stream()
                .map(JsonElement::getAsJsonObject)
                .map(header -> new TopicRecord.Header(text(bytes(header, "key")), bytes(header, "value")))
                .toList();
        return new TopicRecord(
                json.get("partition").getAsInt(),
                json.get("offset").getAsLong(),
                json.get("timestamp_ms").getAsLong(),
                bytes(json, "key"),
                bytes(json, "value"),
                headers,
                as(Integer.class, json.get("key_schema_id")),
                as(Integer.class, json.get("value_schema_id")),
                as(String.class, json.get("key_error")),
                as(String.class, json.get("value_error")),
                as(String.class, json.get("marker")));
    }

    /** What the registry has decoded becomes its JSON text. */
    private static byte[] bytes(JsonObject json, String name) {
        if (json.has(name + "_base64")) {
            return Base64.getDecoder().decode(json.get(name + "_base64").getAsString());
        }
        String text = json.has(name + "_schema_id") ? json.get(name).toString() : as(String.class, json.get(name));
        return text == null ? null : text.getBytes(StandardCharsets.UTF_8);
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }
}
