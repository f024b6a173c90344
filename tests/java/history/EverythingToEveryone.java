package history;

import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.Cluster;

/** An assignor that gives each partition several owners, to show that the checker notices. */
public final class EverythingToEveryone extends RangeAssignor {
    @Override
    public GroupAssignment assign(Cluster cluster, GroupSubscription group) {
        Map<String, Assignment> all = new HashMap<>();
        group.groupSubscription().forEach(
            (member, subscription) -> all.put(member, new Assignment(Run.partitionsOf(subscription.topics().get(0)))));
        return new GroupAssignment(all);
    }
}
