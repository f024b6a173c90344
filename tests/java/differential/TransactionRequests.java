package differential;

import static differential.Struct.errors;
import static differential.Struct.struct;

import differential.Client.Producer;
import java.util.List;

/** The requests that start producers and run transactions. */
final class TransactionRequests extends Generator {

    TransactionRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "InitIdempotent" -> initProducerId(client.idempotent, null);
            case "InitProducerId" -> initProducerId(client.transactional, transactionalId());
            case "AddPartitionsToTxn" -> addPartitions();
            case "AddOffsetsToTxn" -> inTransaction("GroupId", group());
            case "EndTxn" -> endTransaction();
            case "TxnOffsetCommit" -> inTransaction(
                    "GroupId",
                    group(),
                    "GenerationIdOrMemberEpoch",
                    generation(),
                    "MemberId",
                    memberId(),
                    "GroupInstanceId",
                    instanceId(),
                    "Topics",
                    offsets());
            case "DescribeTransactions" -> of("TransactionalIds", some("ids", this::transactionalId));
            case "ListTransactions" -> of(
                    "StateFilters",
                            value(
                                    "states",
                                    pick("state", List.of(), List.of("Ongoing"), List.of("Empty", "CompleteAbort")),
                                    List.of("ongoing"),
                                    List.of("Nonsense"),
                                    List.of("Dead")),
                    "ProducerIdFilters", flip("by id") ? List.of(client.transactional.id) : List.of(),
                    "DurationFilter", value("duration", -1, 3_600_000, -5),
                    "TransactionalIdPattern", value("pattern", pick("regex", null, ".*-x"), "", "(", "x"));
            default -> null;
        };
    }

    Request initProducerId(Producer producer, String transactionalId) {
        boolean resumes = version >= 3 && producer.id != new Producer().id && flip("resume");
        return of(
                        "TransactionalId",
                        transactionalId,
                        "TransactionTimeoutMs",
                        value("timeout", 120_000, 0, -1, 900_001),
                        "ProducerId",
                        resumes != odd("id without epoch, or the reverse") ? producerId(producer) : -1,
                        "ProducerEpoch",
                        resumes ? producerEpoch(producer) : -1)
                .then(reply -> {
                    if (!errors(reply).isEmpty()) {
                        return;
                    }
                    producer.begin(reply);
                });
    }

    /** Under transactions v2, each transaction ends with a new epoch. */
    Request endTransaction() {
        return inTransaction("Committed", flip("commit")).then(reply -> {
            if (errors(reply).isEmpty() && reply.containsKey("ProducerEpoch")) {
                client.transactional.begin(reply);
            }
        });
    }

    Request inTransaction(Object... fields) {
        Struct body = struct(
                "TransactionalId",
                transactionalId(),
                "ProducerId",
                producerId(client.transactional),
                "ProducerEpoch",
                producerEpoch(client.transactional));
        body.putAll(struct(fields));
        return new Request(api, version, body);
    }

    Request addPartitions() {
        Struct
                transaction =
                        inTransaction("Topics", topics("Name", "Partitions", (t, p) -> p))
                                .body(),
                body = struct();
        transaction.forEach((name, value) -> body.put("V3AndBelow" + name, value));
        transaction.put("VerifyOnly", flip("verify"));
        body.put("Transactions", List.of(transaction));
        return new Request(api, version, body);
    }
}
