package lowmark;

/** The admin API refused a request. The message names the field at fault. */
public final class AdminException extends LowmarkException {
    private static final long serialVersionUID = 1;

    private final int status;

    AdminException(String message, int status) {
        super(message + " (HTTP " + status + ")");
        this.status = status;
    }

    /** 400 for a wrong request, 404 for what does not exist, 409 for what the broker's state does not allow. */
    public int status() {
        return status;
    }
}
