package lowmark;

/** The broker could not be found, started or reached. */
public class LowmarkException extends RuntimeException {
    private static final long serialVersionUID = 1;

    LowmarkException(String message) {
        super(message);
    }

    LowmarkException(String message, Throwable cause) {
        super(message, cause);
    }
}
