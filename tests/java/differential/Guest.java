package differential;

import static differential.Struct.errors;
import static differential.Struct.struct;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.Resource;
import org.apache.kafka.common.resource.ResourceType;

/** The user as whom a sequence's clients log in, under {@code --acls}. It may do everything until it is restricted. */
record Guest(Broker broker, String name) {
    static final List<ResourceType> TYPES =
            List.of(ResourceType.TOPIC, ResourceType.GROUP, ResourceType.CLUSTER, ResourceType.TRANSACTIONAL_ID);
    static final List<AclOperation> OPERATIONS = List.of(
            AclOperation.READ,
            AclOperation.WRITE,
            AclOperation.CREATE,
            AclOperation.DELETE,
            AclOperation.ALTER,
            AclOperation.DESCRIBE,
            AclOperation.CLUSTER_ACTION,
            AclOperation.DESCRIBE_CONFIGS,
            AclOperation.ALTER_CONFIGS,
            AclOperation.IDEMPOTENT_WRITE);

    /** An operation on every resource of a type. */
    record Permission(ResourceType type, AclOperation operation) {
        @Override
        public String toString() {
            return type + ":" + operation;
        }
    }

    static List<Permission> everything() {
        return TYPES.stream()
                .map(type -> new Permission(type, AclOperation.ALL))
                .toList();
    }

    /** For each type of resource: nothing, everything, or a few operations. */
    static List<Permission> draw(long seed) {
        SplittableRandom random = new SplittableRandom(seed);
        List<Permission> permissions = new ArrayList<>();
        for (ResourceType type : TYPES) {
            switch (random.nextInt(4)) {
                case 0 -> {}
                case 1 -> permissions.add(new Permission(type, AclOperation.ALL));
                default -> OPERATIONS.stream()
                        .filter(operation -> random.nextInt(4) == 0)
                        .forEach(operation -> permissions.add(new Permission(type, operation)));
            }
        }
        return permissions;
    }

    void allowOnly(List<Permission> permissions) throws Exception {
        deleteAcls(broker, "User:" + name);
        List<Struct> acls = permissions.stream()
                .map(permission -> struct(
                        "ResourceType",
                        permission.type().code(),
                        "ResourceName",
                        permission.type() == ResourceType.CLUSTER ? Resource.CLUSTER_NAME : "*",
                        "Principal",
                        "User:" + name,
                        "Host",
                        "*",
                        "Operation",
                        permission.operation().code(),
                        "PermissionType",
                        AclPermissionType.ALLOW.code()))
                .toList();
        Struct reply = broker.ask("CreateAcls", 1, "Creations", acls);
        if (!errors(reply).isEmpty()) {
            throw new IOException(broker.address + ", CreateAcls: " + reply);
        }
        broker.awaitMetadata();
    }

    static void deleteAcls(Broker broker, String principal) throws IOException {
        Struct filter = struct("ResourceNameFilter", null, "PrincipalFilter", principal, "HostFilter", null);
        for (String field : List.of("ResourceTypeFilter", "PatternTypeFilter", "Operation", "PermissionType")) {
            filter.put(field, SecurityRequests.ANY);
        }
        broker.ask("DeleteAcls", 1, "Filters", List.of(filter));
    }
}
