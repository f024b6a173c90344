package differential;

import static differential.Main.DIFFERING;
import static differential.Main.KINDS;
import static differential.Main.NAMES;
import static differential.Main.REQUESTS;
import static differential.Main.RUN;
import static differential.Main.UNREPEATABLE;
import static differential.Main.VERSIONS_SEEN;
import static differential.Request.writes;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicInteger;

/** Plays sequences on both brokers, and shrinks those whose replies differ. */
record Pair(Broker kafka, Broker other) {
    void explore(List<Step> steps) throws Exception {
        Outcome outcome = run(steps, 1, true);
        Set<Integer> differing = new HashSet<>();
        Set<String> unrepeatable = new HashSet<>();
        for (Difference d : outcome.differences()) {
            if (d.isIgnored() || unrepeatable.contains(d.signature())) {
                continue;
            }
            Kind kind = known(d);
            if (kind == null) {
                synchronized (d.signature().intern()) { // Another worker may be shrinking the same.
                    kind = known(d) != null ? known(d) : shrink(steps.subList(0, d.step() + 1), outcome, d.signature());
                }
            }
            if (kind == null) {
                unrepeatable.add(d.signature());
                UNREPEATABLE.incrementAndGet();
                System.err.println("did not repeat: " + d.signature() + "  " + d.detail());
            } else {
                kind.count().incrementAndGet();
                differing.add(d.step());
            }
        }
        DIFFERING.addAndGet(differing.size());
    }

    static Kind known(Difference d) {
        return KINDS.stream().filter(kind -> kind.explains(d)).findFirst().orElse(null);
    }

    Kind shrink(List<Step> original, Outcome first, String signature) throws Exception {
        var best = new Object() {
            List<Step> steps = original;
            Outcome outcome = first;

            boolean accept(List<Step> candidate, int slowness) throws Exception {
                Outcome result = run(candidate, slowness, false);
                Optional<Difference> found = result.find(signature);
                if (found.isEmpty()) {
                    return false;
                }
                steps = candidate.subList(0, found.get().step() + 1);
                outcome = result;
                return true;
            }
        };
        Step last = original.get(original.size() - 1);
        List<Step> opening =
                original.stream().filter(s -> s == last || s.plain()).toList();
        List<Step> noReads =
                original.stream().filter(s -> s == last || writes(s.action())).toList();
        if (!best.accept(List.of(original.get(0), last), 1)
                && !best.accept(opening, 1)
                && !best.accept(noReads, 1)
                && !best.accept(original, 2)) {
            return null;
        }
        for (int size = Math.max(1, best.steps.size() / 3); size > 0; size /= 2) {
            for (int end = best.steps.size() - 1; end > 0; end = Math.min(end - size, best.steps.size() - 1)) {
                int start = Math.max(size > 1 ? 1 : 0, end - size);
                List<Step> candidate = new ArrayList<>(best.steps);
                candidate.subList(start, end).clear();
                if (start < end) {
                    best.accept(candidate, 1);
                }
            }
        }
        for (int i = 0; i < best.steps.size(); i++) {
            for (String edge : best.outcome.edges().get(i)) {
                if (i >= best.steps.size()) {
                    break;
                }
                List<Step> candidate = new ArrayList<>(best.steps);
                candidate.set(i, candidate.get(i).without(Set.of(edge)));
                best.accept(candidate, 1);
            }
        }
        Kind kind = known(best.outcome.find(signature).get());
        if (kind != null) {
            return kind;
        }
        if (!best.accept(best.steps, 4) || !best.accept(best.steps, 4)) {
            return null;
        }
        Difference d = best.outcome.find(signature).get();
        List<Difference> together = new ArrayList<>(List.of(d));
        for (Difference also : best.outcome.differences()) {
            if (also != d && also.step() == d.step() && !also.isIgnored() && known(also) == null) {
                together.add(also);
            }
        }
        kind = new Kind(together, best.outcome.transcript(), new AtomicInteger());
        KINDS.add(kind);
        System.err.println("found: " + kind.headline());
        return kind;
    }

    /** Plays the steps under fresh names. `slowness` scales how long a broker gets for work in the background. */
    Outcome run(List<Step> steps, int slowness, boolean counted) throws Exception {
        String prefix = RUN + "-" + NAMES.incrementAndGet() + "-";
        Outcome outcome = new Outcome(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
        Set<String> edges = new TreeSet<>();
        try (Side a = new Side(kafka, prefix, slowness);
                Side b = new Side(other, prefix, slowness)) {
            for (Step step : steps) {
                int index = outcome.edges().size();
                if (step.action().equals("Restrict")) {
                    List<Guest.Permission> permissions = Guest.draw(step.seed());
                    a.guest.allowOnly(permissions);
                    b.guest.allowOnly(permissions);
                    outcome.transcript().add("the clients may now only " + permissions);
                    outcome.edges().add(Set.of());
                    continue;
                }
                Generator generator = Generator.play(step, a);
                Generator otherGenerator = Generator.play(step, b);
                Request ra = generator == null ? null : generator.request;
                Request rb = otherGenerator == null ? null : otherGenerator.request;
                boolean blocks = ra != null && Set.of("JoinGroup", "SyncGroup").contains(ra.api());
                if (ra == null || rb == null || blocks && a.clients[step.who()].waiting != null) {
                    outcome.edges().add(Set.of());
                    continue;
                }
                outcome.edges().add(generator.edges);
                edges.addAll(generator.edges);
                String version = ra.api() + " v" + ra.version();
                outcome.transcript().add("c" + step.who() + " " + version + " " + a.show(ra));
                b.show(rb); // Showing a request names the ids in it, and both sides must name the same ones.
                if (counted) {
                    REQUESTS.incrementAndGet();
                    VERSIONS_SEEN.add(version);
                }
                Comparison comparison = new Comparison(outcome, index, new TreeSet<>(edges));
                if (blocks) {
                    a.park(step.who(), ra);
                    b.park(step.who(), rb);
                } else {
                    comparison.replies(ra.api(), a.exchange(step.who(), ra), b.exchange(step.who(), rb));
                }
                if (writes(ra.api()) && !comparison.diverged) {
                    collect(a, b, step.who(), slowness, comparison);
                }
                if (comparison.diverged) {
                    break;
                }
            }
        }
        return outcome;
    }

    /** Compares the joins and syncs that have been answered. One side's answer makes us wait for the other's. */
    static void collect(Side a, Side b, int first, int slowness, Comparison comparison) throws Exception {
        for (int who : new int[] {first, 1 - first}) {
            Client x = a.clients[who], y = b.clients[who];
            if (x.waiting == null) {
                continue;
            }
            long end = System.currentTimeMillis() + 60L * slowness;
            while (!x.link.ready(3) && !y.link.ready(3) && System.currentTimeMillis() < end) {
                Thread.yield();
            }
            if (x.link.ready(1) || y.link.ready(1)) {
                comparison.replies(x.waiting.api(), a.unpark(who, 400 * slowness), b.unpark(who, 400 * slowness));
            }
        }
    }
}
