package coordinators;

import static coordinators.Rig.POLL;
import static coordinators.Rig.expect;
import static coordinators.Rig.thrownBy;
import static coordinators.Rig.until;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;

/** What transactions v2 (KIP-890) and KIP-1251 promise an application. */
final class Transactions {
    private Transactions() {
    }

    static void eachHasItsOwnEpoch(Rig rig) throws Exception {
        try (var producer = rig.transactionalProducer()) {
            for (String value : List.of("a", "b", "c")) {
                producer.beginTransaction();
                rig.send(producer, value);
                producer.commitTransaction();
            }
        }
        expect(3, rig.admin.describeTransactions(List.of(rig.name)).description(rig.name).get().producerEpoch());
        expect(List.of("a", "b", "c"), committedValues(rig));
    }

    static void recoversFromATimeout(Rig rig) throws Exception {
        try (var producer = rig.transactionalProducer()) {
            producer.beginTransaction();
            rig.send(producer, "too slow");
            rig.lab("POST", "/transactions/" + rig.name + "/expire", "");
            var late = new ProducerRecord<String, String>(rig.name, "late");
            expect("InvalidProducerEpochException", thrownBy(() -> producer.send(late).get()));
            producer.abortTransaction();
            producer.beginTransaction();
            rig.send(producer, "next");
            producer.commitTransaction();
        }
        expect(List.of("next"), committedValues(rig));
    }

    /** KAFKA-17754: the first EndTxn is held, the client sends it again, and it arrives during the next transaction. */
    static void aLateCommitSparesTheNext(Rig rig) throws Exception {
        try (var producer = rig.producer(Map.of("transactional.id", rig.name, "request.timeout.ms", 2000))) {
            producer.initTransactions();
            String rule = rig.lab("POST", "/faults", "{\"api\": \"EndTxn\", \"action\": \"hold\"}")
                .replaceAll("(?s).*\"id\":(\\d+).*", "$1");
            producer.beginTransaction();
            rig.send(producer, "committed");
            producer.commitTransaction();
            producer.beginTransaction();
            rig.send(producer, "aborted");
            rig.lab("DELETE", "/faults/" + rule, "");
            expect(true, rig.lab("GET", "/requests?wait_count=1&fault=" + rule, "").contains("PRODUCER_FENCED"));
            producer.abortTransaction();
        }
        expect(List.of("committed"), committedValues(rig));
    }

    static void commitsUnderAnEarlierMemberEpoch(Rig rig) throws Exception {
        var settings = rig.consumerSettings(Map.of("group.protocol", "consumer", "enable.auto.commit", false));
        try (var producer = rig.transactionalProducer(); var consumer = new KafkaConsumer<String, String>(settings)) {
            consumer.subscribe(List.of(rig.name));
            until("an assignment", () -> consumer.poll(POLL).isEmpty() && !consumer.assignment().isEmpty());
            var earlier = consumer.groupMetadata();
            producer.beginTransaction();
            rig.lab("POST", "/groups/" + rig.name + "/rebalance", "");
            until("a new epoch", () ->
                consumer.poll(POLL).isEmpty() && consumer.groupMetadata().generationId() > earlier.generationId());
            producer.sendOffsetsToTransaction(Map.of(rig.partition, new OffsetAndMetadata(7)), earlier);
            producer.commitTransaction();
            expect(7L, consumer.committed(Set.of(rig.partition)).get(rig.partition).offset());
        }
    }

    private static List<String> committedValues(Rig rig) throws Exception {
        var settings = rig.consumerSettings(Map.of("isolation.level", "read_committed", "enable.auto.commit", false));
        List<String> values = new ArrayList<>();
        try (var consumer = new KafkaConsumer<String, String>(settings)) {
            consumer.assign(List.of(rig.partition));
            consumer.seek(rig.partition, 0);
            long end = consumer.endOffsets(List.of(rig.partition)).get(rig.partition);
            until("the end of the log", () -> {
                consumer.poll(POLL).forEach(record -> values.add(record.value()));
                return consumer.position(rig.partition) >= end;
            });
        }
        return values;
    }
}
