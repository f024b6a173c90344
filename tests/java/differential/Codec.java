package differential;

import static differential.Struct.struct;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.utils.internals.ByteUtils;

/** Reads and writes any message at any version, from the specs in the kafka-clients jar. It writes no tagged fields. */
final class Codec {
    static final Map<String, JsonNode> SPECS = new ConcurrentHashMap<>();
    static final Map<String, Integer> WIDTHS = Map.of("int8", 1, "int16", 2, "int32", 4, "int64", 8, "float64", 8);
    final JsonNode spec;
    final int version;
    final boolean flexible;

    Codec(String message, int version) {
        spec = spec(message);
        this.version = version;
        flexible = covers(spec.path("flexibleVersions"));
    }

    static JsonNode spec(String message) {
        return SPECS.computeIfAbsent(message, name -> {
            try (InputStream in = Uuid.class.getResourceAsStream("/common/message/" + name + ".json")) {
                return new ObjectMapper()
                        .enable(JsonParser.Feature.ALLOW_COMMENTS)
                        .readTree(in);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }

    short apiKey() {
        return spec.get("apiKey").shortValue();
    }

    boolean covers(JsonNode versions) {
        String range = versions.asText();
        if (range.isEmpty() || range.equals("none")) {
            return false;
        }
        if (range.endsWith("+")) {
            return version >= Integer.parseInt(range, 0, range.length() - 1, 10);
        }
        String[] ends = range.split("-");
        return version >= Integer.parseInt(ends[0]) && version <= Integer.parseInt(ends[ends.length - 1]);
    }

    /** The fields, at this version, of a message or of a field that holds structs. */
    List<JsonNode> fields(JsonNode owner) {
        JsonNode definition = owner;
        for (JsonNode common : spec.path("commonStructs")) {
            if (owner.get("type")
                    .asText()
                    .replace("[]", "")
                    .equals(common.get("name").asText())) {
                definition = common;
            }
        }
        List<JsonNode> fields = new ArrayList<>();
        for (JsonNode field : definition.path("fields")) {
            if (covers(field.get("versions"))) {
                fields.add(field);
            }
        }
        return fields;
    }

    /** The value without the fields that this version lacks. */
    Object inVersion(JsonNode owner, Object value) {
        if (value instanceof List<?> list) {
            return list.stream().map(element -> inVersion(owner, element)).toList();
        }
        if (value instanceof byte[] records && owner.get("type").asText().equals("records")) {
            return outline(records);
        }
        if (!(value instanceof Struct struct)) {
            return value;
        }
        Struct result = struct();
        for (JsonNode field : fields(owner)) {
            String name = field.get("name").asText();
            if (struct.containsKey(name)) {
                result.put(name, inVersion(field, struct.get(name)));
            }
        }
        return result;
    }

    static Object outline(byte[] records) {
        if (records.length < 61 || records[16] != 2) {
            return records.length + " bytes";
        }
        ByteBuffer batch = ByteBuffer.wrap(records);
        return struct(
                "Count",
                batch.getInt(57),
                "Attributes",
                batch.getShort(21),
                "MaxTimestamp",
                batch.getLong(35),
                "ProducerId",
                batch.getLong(43),
                "Epoch",
                batch.getShort(51),
                "Sequence",
                batch.getInt(53));
    }

    Object fallback(JsonNode field) {
        String type = field.get("type").asText(), text = field.path("default").asText();
        if (text.equals("null")) {
            return null;
        }
        if (WIDTHS.containsKey(type)) {
            return text.isEmpty() ? 0L : Long.decode(text);
        }
        if (type.startsWith("[]")) {
            return List.of();
        }
        return switch (type) {
            case "bool" -> Boolean.parseBoolean(text);
            case "string" -> text;
            case "uuid" -> Uuid.ZERO_UUID;
            case "bytes", "records" -> new byte[0];
            default -> {
                Struct struct = struct();
                fields(field).forEach(inner -> struct.put(inner.get("name").asText(), fallback(inner)));
                yield struct;
            }
        };
    }

    byte[] encode(Struct body) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        write(out, spec, "struct", body);
        return out.toByteArray();
    }

    void write(ByteArrayOutputStream out, JsonNode field, String type, Object value) {
        if (WIDTHS.containsKey(type)) {
            writeNumber(out, ((Number) value).longValue(), WIDTHS.get(type));
        } else if (type.equals("bool")) {
            out.write((Boolean) value ? 1 : 0);
        } else if (value instanceof Uuid id) {
            writeNumber(out, id.getMostSignificantBits(), 8);
            writeNumber(out, id.getLeastSignificantBits(), 8);
        } else if (type.startsWith("[]")) {
            writeLength(out, value == null ? -1 : ((List<?>) value).size(), 4);
            if (value != null) {
                for (Object element : (List<?>) value) {
                    write(out, field, type.substring(2), element);
                }
            }
        } else if (type.equals("string") || type.equals("bytes") || type.equals("records")) {
            byte[] bytes = value instanceof String text ? text.getBytes(UTF_8) : (byte[]) value;
            writeLength(out, bytes == null ? -1 : bytes.length, type.equals("string") ? 2 : 4);
            if (bytes != null) {
                out.writeBytes(bytes);
            }
        } else {
            if (isNullableStruct(field, type)) {
                out.write(value == null ? -1 : 1);
            }
            if (value == null) {
                return;
            }
            for (JsonNode inner : fields(field)) {
                if (!inner.has("tag")) {
                    write(
                            out,
                            inner,
                            inner.get("type").asText(),
                            ((Struct) value).getOrDefault(inner.get("name").asText(), fallback(inner)));
                }
            }
            if (flexible) {
                out.write(0);
            }
        }
    }

    boolean isNullableStruct(JsonNode field, String type) {
        return type.equals(field.get("type").asText()) && covers(field.path("nullableVersions"));
    }

    static void writeNumber(ByteArrayOutputStream out, long value, int width) {
        for (int i = width - 1; i >= 0; i--) {
            out.write((int) (value >> 8 * i));
        }
    }

    void writeLength(ByteArrayOutputStream out, int length, int width) {
        if (!flexible) {
            writeNumber(out, length, width);
            return;
        }
        int rest = length + 1;
        for (; rest > 127; rest >>>= 7) {
            out.write(rest & 127 | 128);
        }
        out.write(rest);
    }

    Struct decode(ByteBuffer in) {
        return (Struct) read(in, spec, "struct");
    }

    Object read(ByteBuffer in, JsonNode field, String type) {
        if (WIDTHS.containsKey(type)) {
            long value = readNumber(in, WIDTHS.get(type));
            return field.get("name").asText().endsWith("ErrorCode") ? Errors.forCode((short) value) : value;
        }
        if (type.equals("bool")) {
            return in.get() != 0;
        }
        if (type.equals("uuid")) {
            return new Uuid(in.getLong(), in.getLong());
        }
        if (type.startsWith("[]") || type.equals("string") || type.equals("bytes") || type.equals("records")) {
            int length = flexible
                    ? ByteUtils.readUnsignedVarint(in) - 1
                    : (int) readNumber(in, type.equals("string") ? 2 : 4);
            if (length < 0) {
                return null;
            }
            if (type.startsWith("[]")) {
                return IntStream.range(0, length)
                        .mapToObj(i -> read(in, field, type.substring(2)))
                        .toList();
            }
            byte[] bytes = new byte[length];
            in.get(bytes);
            return type.equals("string") ? new String(bytes, UTF_8) : bytes;
        }
        if (isNullableStruct(field, type) && in.get() < 0) {
            return null;
        }
        Struct struct = struct();
        Map<Integer, JsonNode> tagged = new HashMap<>();
        for (JsonNode inner : fields(field)) {
            if (inner.has("tag")) {
                tagged.put(inner.get("tag").asInt(), inner);
            }
            Object value =
                    inner.has("tag") ? null : read(in, inner, inner.get("type").asText());
            struct.put(inner.get("name").asText(), value);
        }
        for (int n = flexible ? ByteUtils.readUnsignedVarint(in) : 0; n > 0; n--) {
            JsonNode inner = tagged.get(ByteUtils.readUnsignedVarint(in));
            int size = ByteUtils.readUnsignedVarint(in);
            if (inner == null) {
                in.position(in.position() + size);
            } else {
                struct.put(
                        inner.get("name").asText(),
                        read(in, inner, inner.get("type").asText()));
            }
        }
        for (JsonNode inner : tagged.values()) // An absent tagged field has its default.
        {
            struct.computeIfAbsent(
                    inner.get("name").asText(), name -> name.endsWith("ErrorCode") ? Errors.NONE : fallback(inner));
        }
        return struct;
    }

    static long readNumber(ByteBuffer in, int width) {
        long value = in.get();
        for (int i = 1; i < width; i++) {
            value = value << 8 | in.get() & 255;
        }
        return value;
    }

    static byte[] bytes(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.duplicate().get(bytes);
        return bytes;
    }
}
