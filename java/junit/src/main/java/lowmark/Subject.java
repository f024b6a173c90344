package lowmark;

import java.util.List;

/** A subject of the registry, with its latest schema. */
public record Subject(String subject, List<Integer> versions, int id, String schemaType, String schema) {}
