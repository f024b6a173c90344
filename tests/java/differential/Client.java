package differential;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;

/** What one of a sequence's two clients knows. */
final class Client {
    final Producer idempotent = new Producer(), transactional = new Producer();
    String memberId = "", instanceId, protocol;
    long generation = -1;
    boolean consumerProtocol;
    List<Struct> members = List.of(), assigned = List.of();
    /** As a share consumer: its member epoch, that of its session's next request, and the offsets that it holds. */
    long shareEpoch;

    int sessionEpoch;
    final TreeSet<Long> held = new TreeSet<>();
    /** The connection for joins and syncs, and the one of them that has no answer yet. */
    Link link;

    Request waiting;

    static final class Producer {
        long id = 987_654_321, epoch;
        /** By partition: the next sequence number, and the size of the last batch. */
        final Map<String, Long> sequence = new HashMap<>(), lastCount = new HashMap<>();

        void begin(Struct reply) {
            id = reply.num("ProducerId");
            epoch = reply.num("ProducerEpoch");
            sequence.clear();
            lastCount.clear();
        }
    }
}
