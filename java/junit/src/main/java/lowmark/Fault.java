package lowmark;

import com.google.gson.JsonElement;
import java.time.Duration;
import java.util.Map;

/** A rule that is set on the broker. Closing it removes it. */
public final class Fault implements AutoCloseable {
    private final LowmarkAdmin admin;
    private final long id;
    private Long finalHits;

    Fault(LowmarkAdmin admin, long id) {
        this.admin = admin;
        this.id = id;
    }

    public long id() {
        return id;
    }

    /** How often it has fired. Once it is removed, the count stands. */
    public long hits() {
        return finalHits != null ? finalHits : hitsIn(admin.http.get(path()));
    }

    public void waitForHits(int hits) {
        waitForHits(hits, LowmarkAdmin.DEFAULT_TIMEOUT);
    }

    /** Waits until it has fired so often, or throws {@link AssertionError}. */
    public void waitForHits(int hits, Duration timeout) {
        long seen = finalHits != null
                ? finalHits
                : hitsIn(admin.http.get(path(), Json.fields("wait_hits", hits, "timeout_ms", timeout.toMillis())));
        if (seen < hits) {
            throw admin.timedOut("rule " + id + " fired " + seen + " of " + hits + " times", timeout);
        }
    }

    /** Removes the rule, and releases the requests that it holds. */
    public void remove() {
        remove(Map.of());
    }

    /** Removes the rule. The requests that it holds are never applied. */
    public void removeAndDrop() {
        remove(Json.fields("drop", true));
    }

    @Override
    public void close() {
        remove();
    }

    private void remove(Map<String, Object> query) {
        if (finalHits == null) {
            finalHits = hitsIn(admin.http.delete(path(), query));
        }
    }

    private String path() {
        return "/v1/faults/" + id;
    }

    private static long hitsIn(JsonElement status) {
        return Json.field("hits", status).getAsLong();
    }
}
