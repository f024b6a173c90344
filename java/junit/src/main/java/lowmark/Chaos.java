package lowmark;

import java.util.List;

/** A run of leader moves, coordinator moves and lost replies, with the steps that it has taken. */
public record Chaos(long seed, boolean running, List<String> steps) {}
