package differential;

import static differential.Struct.struct;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.util.Base64;
import java.util.Objects;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;

/** A connection. Where there is no reply to give, it gives one whose only field is Outcome. */
final class Link implements Closeable {
    final Socket socket;
    final DataInputStream in;
    final String clientId;

    /** A connection of the super user. */
    Link(String address) throws IOException {
        this(address, "setup", "admin");
    }

    Link(String address, String clientId, String user) throws IOException {
        int colon = address.lastIndexOf(':');
        socket = new Socket(address.substring(0, colon), Integer.parseInt(address.substring(colon + 1)));
        socket.setTcpNoDelay(true);
        in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        this.clientId = clientId;
        if (Main.acls) {
            logIn(user);
        }
    }

    /** With an unsecured token, so that each sequence can have a user of its own. */
    private void logIn(String user) throws IOException {
        long now = System.currentTimeMillis() / 1000;
        String claims = "{\"sub\":\"%s\",\"iat\":%d,\"exp\":%d}".formatted(user, now - 1, now + 86_400);
        String token = base64("{\"alg\":\"none\"}") + "." + base64(claims) + ".";
        byte[] message = ("n,,\1auth=Bearer " + token + "\1\1").getBytes(UTF_8);
        call(new Request("SaslHandshake", 1, struct("Mechanism", "OAUTHBEARER")));
        Struct reply = call(new Request("SaslAuthenticate", 1, struct("AuthBytes", message)));
        if (reply.get("ErrorCode") != Errors.NONE) {
            throw new IOException("cannot log in: " + reply);
        }
    }

    static String base64(String text) {
        return Base64.getUrlEncoder().withoutPadding().encodeToString(text.getBytes(UTF_8));
    }

    Struct call(Request request) throws IOException {
        send(request);
        if (!Objects.equals(request.body().get("Acks"), 0)) {
            return receive(request);
        }
        Request probe = new Request("ApiVersions", 0, struct()); // With acks=0, a failure closes the connection.
        send(probe);
        return struct("Outcome", receive(probe).getOrDefault("Outcome", "stays connected"));
    }

    void send(Request request) {
        Codec codec = new Codec(request.api() + "Request", request.version());
        byte[] body = codec.encode(request.body());
        ByteBuffer out = ByteBuffer.allocate(14 + clientId.length() + (codec.flexible ? 1 : 0) + body.length);
        out.putInt(out.capacity() - 4)
                .putShort(codec.apiKey())
                .putShort((short) request.version())
                .putInt(1);
        out.putShort((short) clientId.length())
                .put(clientId.getBytes(UTF_8))
                .put(new byte[codec.flexible ? 1 : 0])
                .put(body);
        try {
            socket.getOutputStream().write(out.array());
        } catch (IOException closed) {
            // receive() reports it.
        }
    }

    /** Whether a reply or the end of the connection arrives in this time. */
    boolean ready(int ms) {
        try {
            socket.setSoTimeout(ms);
            in.mark(1);
            in.read();
            in.reset();
            return true;
        } catch (IOException e) {
            return !(e instanceof SocketTimeoutException);
        }
    }

    Struct receive(Request request) throws IOException {
        byte[] frame;
        try {
            // Kafka never answers some compared requests. Those of the set-up it does, however busy the machine is.
            socket.setSoTimeout(clientId.equals("setup") ? 60_000 : 8_000);
            in.readFully(frame = new byte[in.readInt()]);
        } catch (IOException e) {
            close();
            return struct("Outcome", e instanceof SocketTimeoutException ? "never answers" : "closes the connection");
        }
        Codec codec = new Codec(request.api() + "Response", request.version());
        int header = codec.flexible && !request.api().equals("ApiVersions") ? 5 : 4;
        ByteBuffer body = ByteBuffer.wrap(frame, header, frame.length - header);
        try { // Kafka's own parser must accept it too.
            ApiMessageType.fromApiKey(codec.apiKey()).newResponse().read(new ByteBufferAccessor(body.slice()), (short)
                    request.version());
            Struct reply = codec.decode(body);
            return body.hasRemaining() ? struct("Outcome", "leaves bytes after the reply") : reply;
        } catch (RuntimeException e) {
            return struct("Outcome", "unreadable: " + e.getMessage());
        }
    }

    public void close() throws IOException {
        socket.close();
    }
}
