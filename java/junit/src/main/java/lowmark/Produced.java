package lowmark;

import java.util.List;

/** Where each record landed, in the order given, and what the broker has to say about them. */
public record Produced(List<Position> records, List<String> warnings) {

    public record Position(int partition, long offset) {}
}
