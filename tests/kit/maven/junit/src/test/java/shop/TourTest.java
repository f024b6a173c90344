package shop;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import lowmark.AdminException;
import lowmark.Batch;
import lowmark.Group;
import lowmark.LowmarkAdmin;
import lowmark.NewRecord;
import lowmark.Read;
import lowmark.Request;
import lowmark.Rule;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Calls every route, on the broker that tests/harness/tour.py has staged. */
class TourTest {
    private static final Duration MOMENT = Duration.ofMillis(1);

    private final LowmarkAdmin admin = new LowmarkAdmin(System.getenv("TOUR_ADMIN"));

    @Test
    void tour(@TempDir Path folder) throws IOException {
        groups();
        records(folder);
        logs();
        faults();
        cluster();
    }

    private void groups() {
        assertEquals("reader", admin.waitForMembers("live/1", 1).members().get(0).clientId());
        admin.waitForFetch("quiet", 0);
        assertEquals(List.of(), admin.waitingRequests(Request.ofApi("Produce")));
        assertEquals("live/1", admin.waitForRequests(Request.ofApi("JoinGroup").group("live/1"), 1).get(0).group());
        assertTrue(admin.why().findings().stream().anyMatch(finding -> finding.kind().equals("open_transaction")));
        admin.expireTransaction("open/1");
        admin.rebalance("live/1");
        admin.evictClient("live/1", "reader");

        admin.append("t", 0, List.of("a", "b"));
        admin.setOffsets("g", new Group.Offset("t", 0, 1));
        assertEquals(new Group.Partition("t", 0, 1L, 0, 2, 1, null), admin.group("g").partitions().get(0));
        assertEquals(1, admin.groups().get(0).lag());
        assertTrue(assertThrows(AssertionError.class, () -> admin.waitForLag("g", 0, MOMENT)).getMessage()
                .contains("t/0: committed 1, end 2, lag 1"));
        assertEquals(List.of(new Group.Offset("t", 0, 2)), admin.resetOffsets("g", "t", "latest"));
        admin.waitForLag("g", 0);
        admin.deleteOffsets("g", "t");
        admin.deleteGroup("g");
        assertEquals(404, assertThrows(AdminException.class, () -> admin.group("g")).status());
        assertThrows(AssertionError.class, () -> admin.waitForMembers("g", 1, MOMENT));
        assertThrows(AssertionError.class, () -> admin.waitForRecords(Read.topic("absent"), 1, MOMENT));
    }

    private void records(Path folder) throws IOException {
        String schema = """
                {"type": "record", "name": "Order", "fields": [{"name": "order_id", "type": "long"}]}""";
        assertEquals(1, admin.registerValueSchema("typed", Files.writeString(folder.resolve("order.avsc"), schema)));
        assertEquals("AVRO", admin.subjects().get(0).schemaType());
        admin.produceEncoded("typed", NewRecord.ofJson("k", "{\"order_id\": 9007199254740993}").header("h", "é"));
        Path file = Files.writeString(folder.resolve("orders.jsonl"), "\uFEFF{\"value\": {\"order_id\": 2}}\r\n\r\n");
        assertEquals(1, admin.produceFile("typed", file, true).records().get(0).offset());
        var first = admin.waitForRecords("typed", 2).get(0);
        assertEquals(List.of("k", "{\"order_id\":9007199254740993}", "é"),
                List.of(first.key(), first.value(), first.headers().get(0).value()));
        assertEquals(0, admin.read(Read.topic("typed").key("k").undecoded()).get(0).valueBytes()[0]);

        byte[] bytes = {(byte) 0xff, 0};
        admin.produce("raw", NewRecord.ofBytes(bytes, null), NewRecord.of(null, "x".repeat(5000)));
        assertArrayEquals(bytes, admin.read("raw").get(0).keyBytes());
        assertNull(admin.read("raw").get(0).value());
        assertEquals(5000, admin.storedRecords("raw", 0).get(1).value().length());
        admin.append("raw", 0, Batch.count(2500).codec(Batch.Codec.ZSTD).transaction(Batch.Transaction.ABORT));
        assertEquals(2502, admin.read(Read.topic("raw").partition(0).uncommitted()).size());
        assertEquals("abort", admin.storedRecords("raw", 0).get(2502).marker());
    }

    private void logs() {
        admin.createTopic("c", 1, Map.of("cleanup.policy", "compact"));
        admin.append("c", 0, Batch.of(List.of(NewRecord.of("k", "old"), NewRecord.of("k", "new"))));
        admin.compact("c", 0);
        assertEquals("new", admin.read("c").get(0).value());
        assertTrue(admin.topics().contains(admin.topic("c")));
        assertEquals(1, admin.truncate("t", 0, 1));
        assertEquals(2, admin.holdWatermark("t", 0, false));
        admin.moveLeader("t", 0, 1);
        assertEquals(1, admin.partition("t", 0).leader());
    }

    private void faults() {
        var fault = admin.fault(Rule.error("Produce", "NOT_ENOUGH_REPLICAS").topic("t").clientId("x*").afterRead());
        assertEquals(fault.id(), admin.faults().get(0).id());
        assertThrows(AssertionError.class, () -> fault.waitForHits(1, MOMENT));
        fault.removeAndDrop();
        assertEquals(0, fault.hits());
        assertThrows(AssertionError.class, admin::assertFaultsFired);
        admin.fault(Rule.registryError(503).share(0.5, 1).times(0));
        admin.clearFaults();
        assertEquals(7, admin.startChaos(7, Duration.ofHours(1)).seed());
        assertTrue(admin.chaos().running());
        assertEquals(1, admin.stopChaos().steps().size());
        admin.slowDisk(MOMENT);
        assertEquals("slow", admin.disk());
        admin.setDisk("none");
    }

    private void cluster() {
        admin.moveCoordinator(0);
        admin.stopBroker(1);
        assertFalse(admin.cluster().brokers().get(1).up());
        admin.startBroker(1);
        admin.advanceClock(Duration.ofSeconds(1));
        assertEquals(1000, admin.cluster().advanceMs());
        assertTrue(admin.metrics().contains("lowmark_broker_up"));
        admin.health();
        admin.resetKeepingClients();
        assertEquals(List.of(), admin.read("raw"));
        admin.assertFaultsFired();
    }
}
