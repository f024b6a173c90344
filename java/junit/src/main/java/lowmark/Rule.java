package lowmark;

import java.time.Duration;
import java.util.Map;

/**
 * A rule that changes the fate of matching requests. It fires once, unless {@link #times} says otherwise.
 *
 * <p>{@code api} is a Kafka API such as {@code Fetch}, a gRPC method such as {@code rpc.Consume}, {@code registry}, or
 * {@code *}. A name may hold a {@code *}. Each method returns a new rule.
 */
public final class Rule {
    final Map<String, Object> fields;

    private Rule(Map<String, Object> fields) {
        this.fields = fields;
    }

    private static Rule of(String api, String action) {
        return new Rule(Json.fields("api", api, "action", action));
    }

    private Rule with(String name, Object value) {
        return new Rule(Json.with(fields, name, value));
    }

    /** Answers with a Kafka error, such as {@code NOT_LEADER_OR_FOLLOWER}. */
    public static Rule error(String api, String error) {
        return of(api, "error").with("error", error);
    }

    /** Makes the schema registry answer with this HTTP status. */
    public static Rule registryError(int status) {
        return of("registry", "error").with("status", status);
    }

    /** Waits, then serves the request. */
    public static Rule delay(String api, Duration time) {
        return of(api, "delay").with("ms", time.toMillis());
    }

    /** Reports this throttle time, and reads nothing more from the connection for as long. */
    public static Rule throttle(String api, Duration time) {
        return of(api, "throttle").with("ms", time.toMillis());
    }

    /** Closes the connection before applying the request. */
    public static Rule disconnect(String api) {
        return of(api, "disconnect");
    }

    /** Applies the request, then closes the connection. */
    public static Rule loseReply(String api) {
        return of(api, "lose_reply");
    }

    /** Parks the request until the rule is removed. */
    public static Rule hold(String api) {
        return of(api, "hold");
    }

    /** Moves the log start of the matched partitions. */
    public static Rule truncate(String api, long before) {
        return of(api, "truncate").with("before", before);
    }

    /** Truncates after the read, and reports the new start beside the old records. */
    public static Rule restampStart(String api, long before) {
        return of(api, "restamp_start").with("before", before);
    }

    /** Returns a single batch, and with {@code partial} half of the next. */
    public static Rule oneBatch(String api, boolean partial) {
        return of(api, "one_batch").with("partial", partial);
    }

    /** Flips one bit in the reply's first batch. */
    public static Rule corrupt(String api) {
        return of(api, "corrupt");
    }

    public Rule topic(String topic) {
        return with("topic", topic);
    }

    public Rule partition(int partition) {
        return with("partition", partition);
    }

    public Rule clientId(String clientId) {
        return with("client_id", clientId);
    }

    public Rule group(String group) {
        return with("group", group);
    }

    public Rule transactionalId(String transactionalId) {
        return with("transactional_id", transactionalId);
    }

    public Rule broker(int broker) {
        return with("broker", broker);
    }

    /** Lets so many matching requests pass first. */
    public Rule skip(int requests) {
        return with("skip", requests);
    }

    /** Fires on so many requests; 0 is until the rule is removed. */
    public Rule times(int requests) {
        return with("times", requests);
    }

    /** Fires on this share of the matching requests, from 0 to 1, drawn from a seed. */
    public Rule share(double share, long seed) {
        return with("share", share).with("seed", seed);
    }

    /** Acts after the log is read, or the write is applied. */
    public Rule afterRead() {
        return with("at", "after_read");
    }

    /** With false, the test may pass although this rule never fired. */
    public Rule mustFire(boolean mustFire) {
        return with("must_fire", mustFire);
    }

    @Override
    public String toString() {
        return Json.GSON.toJson(fields);
    }
}
