package lowmark;

import com.google.gson.JsonElement;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.stream.Collectors;
import javax.net.ssl.SSLContext;

/** JSON over HTTP, straight to the broker: no proxy is consulted. */
final class Http {
    /** How long a reply may take, on top of any wait that the request asks for. */
    private static final Duration PATIENCE = Duration.ofSeconds(60);
    /** A client keeps a thread until it is collected, so brokers share one where they can. */
    private static final HttpClient SHARED = builder().build();

    private final String url;
    private final String credentials;
    private final HttpClient client;
    private volatile boolean closed;

    Http(String url, String credentials, SSLContext tls) {
        this.url = (url.contains("://") ? url : "http://" + url).replaceAll("/+$", "");
        this.credentials = credentials;
        this.client = tls == null ? SHARED : builder().sslContext(tls).build();
    }

    private static HttpClient.Builder builder() {
        return HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).proxy(HttpClient.Builder.NO_PROXY);
    }

    static String escape(String text) {
        return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
    }

    String url() {
        return url;
    }

    /** Once our broker has stopped, its port may be another's. */
    void close() {
        closed = true;
    }

    JsonElement get(String path) {
        return get(path, Map.of());
    }

    JsonElement get(String path, Map<String, Object> query) {
        return JsonParser.parseString(send("GET", path, query, null));
    }

    JsonElement post(String path, Map<String, Object> body) {
        return JsonParser.parseString(send("POST", path, Map.of(), body));
    }

    JsonElement delete(String path, Map<String, Object> query) {
        return JsonParser.parseString(send("DELETE", path, query, null));
    }

    String send(String method, String path, Map<String, Object> query, Map<String, Object> body) {
        if (closed) {
            throw new LowmarkException("the broker has been stopped");
        }
        String parameters = query.entrySet().stream()
                .map(field -> field.getKey() + "=" + escape(field.getValue().toString()))
                .collect(Collectors.joining("&"));
        var request = HttpRequest.newBuilder(URI.create(url + path + (query.isEmpty() ? "" : "?" + parameters)))
                .timeout(PATIENCE.plusMillis((Long) query.getOrDefault("timeout_ms", 0L)))
                .method(method, HttpRequest.BodyPublishers.ofString(body == null ? "" : Json.GSON.toJson(body)));
        if (credentials != null) {
            request.header("Authorization", "Basic " + Json.base64(credentials.getBytes(StandardCharsets.UTF_8)));
        }
        try {
            HttpResponse<String> reply = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            if (reply.statusCode() >= 400) {
                throw new AdminException(statedError(reply.body()), reply.statusCode());
            }
            return reply.body();
        } catch (IOException error) {
            throw new LowmarkException("no answer from the admin API at " + url + ": " + error, error);
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
            throw new LowmarkException("interrupted while waiting for " + path, error);
        }
    }

    private static String statedError(String body) {
        record Refusal(String error) {}
        try {
            Refusal refusal = Json.GSON.fromJson(body, Refusal.class);
            return refusal == null || refusal.error() == null ? body : refusal.error();
        } catch (JsonParseException notJson) {
            return body;
        }
    }
}
