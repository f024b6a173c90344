package lowmark;

import java.util.Map;

/** An entry of the journal: one partition of a finished request. What a request does not have is null. */
public record Request(
        long seq,
        long timeMs,
        String api,
        Integer version,
        String clientId,
        Integer broker,
        String topic,
        Integer partition,
        Long offset,
        String group,
        String member,
        String transactionalId,
        Long producerId,
        String error,
        String outcome,
        Long fault,
        long bytes) {

    /** Every entry; narrow it down from there. */
    public static Filter all() {
        return new Filter(Map.of());
    }

    public static Filter ofApi(String api) {
        return all().with("api", api);
    }

    /** Chooses entries of the journal. Each method returns a new filter. */
    public static final class Filter {
        final Map<String, Object> query;

        private Filter(Map<String, Object> query) {
            this.query = query;
        }

        public Filter clientId(String clientId) {
            return with("client_id", clientId);
        }

        public Filter broker(int broker) {
            return with("broker", broker);
        }

        public Filter topic(String topic) {
            return with("topic", topic);
        }

        public Filter partition(int partition) {
            return with("partition", partition);
        }

        public Filter group(String group) {
            return with("group", group);
        }

        public Filter transactionalId(String transactionalId) {
            return with("transactional_id", transactionalId);
        }

        /** By Kafka's name, such as {@code OFFSET_OUT_OF_RANGE}. */
        public Filter error(String error) {
            return with("error", error);
        }

        public Filter fault(Fault fault) {
            return with("fault", fault.id());
        }

        /** Only the entries after this {@code seq}. */
        public Filter since(long seq) {
            return with("since", seq);
        }

        private Filter with(String name, Object value) {
            return new Filter(Json.with(query, name, value));
        }
    }
}
