package lowmark;

import java.util.List;

/**
 * Why a test may be hanging.
 *
 * @param report the findings, the groups with their lag, the rules and the latest requests, ready to print
 */
public record Why(List<Finding> findings, String report) {

    /** A {@code note} is a risky habit of a client, and not a cause of a hang. */
    public record Finding(String kind, String text, boolean note) {}
}
