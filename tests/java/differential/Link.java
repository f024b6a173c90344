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
import java.util.Objects;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ByteBufferAccessor;

/** A connection. Where there is no reply to give, it gives one whose only field is Outcome. */
final class Link implements Closeable {
    final Socket socket;
    final DataInputStream in;
    final String clientId;

    Link(String address, String clientId) throws IOException {
        int colon = address.lastIndexOf(':');
        socket = new Socket(address.substring(0, colon), Integer.parseInt(address.substring(colon + 1)));
        socket.setTcpNoDelay(true);
        in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        this.clientId = clientId;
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
