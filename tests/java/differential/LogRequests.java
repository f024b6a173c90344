package differential;

import static differential.Codec.bytes;
import static differential.Side.T0;
import static differential.Struct.errors;
import static differential.Struct.struct;
import static java.nio.charset.StandardCharsets.UTF_8;

import differential.Client.Producer;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.MemoryRecordsBuilder;

/** The requests that write and read logs. */
final class LogRequests extends Generator {

    LogRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "Produce" -> produce(null);
            case "ProduceIdempotent" -> produce(client.idempotent);
            case "ProduceTransactional" -> produce(client.transactional);
            case "Fetch" -> fetch();
            case "ListOffsets" -> listOffsets();
            case "DeleteRecords" -> deleteRecords();
            case "OffsetForLeaderEpoch" -> of(
                    "ReplicaId",
                    -1,
                    "Topics",
                    topics(
                            "Topic",
                            "Partitions",
                            (t, p) -> struct(
                                    "Partition",
                                    p,
                                    "CurrentLeaderEpoch",
                                    leaderEpoch(),
                                    "LeaderEpoch",
                                    value("epoch", 0, -1, 1, -2))));
            case "DescribeProducers" -> of("Topics", topics("Name", "PartitionIndexes", (t, p) -> p));
            case "DescribeLogDirs" -> of("Topics", odd("all") ? null : topics("Topic", "Partitions", (t, p) -> p));
            default -> null;
        };
    }

    Request produce(Producer producer) {
        boolean transactional = producer == client.transactional;
        int count = 1 + roll("count", 3), acks = value("acks", producer == null ? pick("wait", -1, 1) : -1, 0, 1, 2);
        String order = producer == null
                ? "next"
                : value("sequence", roll("retry", 6) == 0 ? "repeat" : "next", "gap", "zero", "overlap", "max");
        long id = producer == null ? -1 : producerId(producer), epoch = producer == null ? -1 : producerEpoch(producer);
        Map<Integer, long[]> sent = new HashMap<>();
        List<Struct> topics = topics("Name", "PartitionData", (t, p) -> {
            long next = producer == null ? -1 : producer.sequence.getOrDefault(t + p, 0L);
            long last = producer == null ? 0 : producer.lastCount.getOrDefault(t + p, 0L);
            long size = order.equals("repeat") && last > 0 ? last : count;
            long sequence =
                    switch (order) {
                        case "repeat" -> next - last;
                        case "gap" -> next + 1;
                        case "zero" -> 0;
                        case "overlap" -> Math.max(0, next - 1);
                        case "max" -> Integer.MAX_VALUE;
                        default -> next;
                    };
            sent.put(p, new long[] {sequence, size});
            return struct("Index", p, "Records", records((int) size, id, epoch, sequence, transactional));
        });
        return of(
                        "TransactionalId",
                        transactional == odd("transactional id set or left out wrongly") ? null : transactionalId(),
                        "Acks",
                        acks,
                        "TimeoutMs",
                        30_000,
                        "TopicData",
                        topics)
                .then(reply -> {
                    for (Struct topic : reply.list("Responses")) {
                        for (Struct partition : topic.list("PartitionResponses")) {
                            long[] batch = sent.get((int) partition.num("Index"));
                            if (!errors(partition).isEmpty() || batch == null) {
                                continue;
                            }
                            String key = topics.get(0).str("Name") + partition.get("Index");
                            side.logEnds.merge(key, partition.num("BaseOffset") + batch[1], Math::max);
                            if (producer == null) {
                                continue;
                            }
                            producer.epoch = epoch;
                            producer.sequence.put(key, (batch[0] + batch[1]) & Integer.MAX_VALUE);
                            producer.lastCount.put(key, Math.min(batch[1], producer.sequence.get(key)));
                        }
                    }
                });
    }

    byte[] records(int count, long producerId, long epoch, long sequence, boolean transactional) {
        String shape = value(
                "records",
                "batch",
                "null",
                "empty",
                "two batches",
                "bad crc",
                "base offset 5",
                "format 1",
                "offset gap",
                "null key",
                "no timestamp",
                "next day",
                "large");
        if (shape.equals("null")) {
            return null;
        }
        if (shape.equals("empty")) {
            return new byte[0];
        }
        boolean old = shape.equals("format 1") && producerId < 0;
        String codec = value(
                "codec",
                pick("usual codec", "none", "none", "gzip", "snappy", "lz4", version >= 7 ? "zstd" : "none"),
                "zstd");
        long base = shape.equals("base offset 5") ? 5 : 0;
        MemoryRecordsBuilder builder = MemoryRecords.builder(
                ByteBuffer.allocate(1024),
                (byte) (old ? 1 : 2),
                Compression.of(old ? "none" : codec).build(),
                TimestampType.CREATE_TIME,
                base,
                -1,
                producerId,
                (short) epoch,
                (int) sequence,
                transactional,
                -1);
        for (int i = 0; i < count; i++) {
            long time = shape.equals("no timestamp")
                    ? -1
                    : shape.equals("next day") ? T0 + 86_400_000 : T0 + roll("ms", 10);
            byte[] key = shape.equals("null key") ? null : ("k" + roll("key", 3)).getBytes(UTF_8);
            byte[] value = shape.equals("large")
                    ? new byte[1_100_000 / count]
                    : pick("value", null, new byte[0], new byte[] {1}, new byte[60]);
            Header[] headers = old || flip("headers") ? new Header[0] : new Header[] {new RecordHeader("h", null)};
            builder.appendWithOffset(base + (shape.equals("offset gap") ? 2 * i : i), time, key, value, headers);
        }
        byte[] batch = bytes(builder.build().buffer());
        if (shape.equals("bad crc")) {
            batch[17] ^= 1;
        }
        return shape.equals("two batches")
                ? ByteBuffer.allocate(2 * batch.length).put(batch).put(batch).array()
                : batch;
    }

    Request listOffsets() {
        return of(
                "ReplicaId",
                -1,
                "IsolationLevel",
                roll("isolation", 2),
                "TimeoutMs",
                30_000,
                "Topics",
                topics("Name", "Partitions", (t, p) -> {
                    long usual = pick("time", -1L, -2L, version >= 7 ? -3L : -1L, T0 + roll("ms", 12), T0 + 5);
                    return struct(
                            "PartitionIndex",
                            p,
                            "CurrentLeaderEpoch",
                            leaderEpoch(),
                            "Timestamp",
                            value("timestamp", usual, 0L, -3L, -4L, -5L, -6L, -99L, Long.MAX_VALUE));
                }));
    }

    Request deleteRecords() {
        List<Struct> topics =
                topics("Name", "Partitions", (t, p) -> struct("PartitionIndex", p, "Offset", offset(t, p)));
        return of("TimeoutMs", 30_000, "Topics", topics).then(reply -> {
            for (Struct t : reply.list("Topics")) {
                for (Struct p : t.list("Partitions")) {
                    side.logStarts.merge(
                            t.str("Name") + p.get("PartitionIndex"), Math.max(0, p.num("LowWatermark")), Math::max);
                }
            }
        });
    }

    Request fetch() {
        String session = value("session", "none", "new", "unknown");
        return of(
                "MaxWaitMs",
                value("wait", 0, 20, -1),
                "MinBytes",
                value("min bytes", 1, 0, 1 << 30),
                "MaxBytes",
                value("max bytes", 1 << 24, 0, 1, 200, -1),
                "IsolationLevel",
                roll("isolation", 2),
                "SessionId",
                session.equals("unknown") ? 77 : 0,
                "SessionEpoch",
                session.equals("none") ? -1 : session.equals("new") ? 0 : 1,
                "Topics",
                topics(
                        "Topic",
                        "Partitions",
                        (t, p) -> struct(
                                "Partition",
                                p,
                                "FetchOffset",
                                offset(t, p),
                                "CurrentLeaderEpoch",
                                leaderEpoch(),
                                "LastFetchedEpoch",
                                value("last epoch", -1, 0, 1),
                                "PartitionMaxBytes",
                                value("partition bytes", 1 << 20, 0, 1, 200, -1))));
    }
}
