package differential;

import static differential.Struct.struct;

import java.util.List;

/** The requests about ACLs, quotas and SCRAM users. They name only their own sequence's users, which never log in. */
final class SecurityRequests extends Generator {
    static final int ANY = 1;

    SecurityRequests(Step step, Side side) {
        super(step, side);
    }

    @Override
    Request build() {
        return switch (action()) {
            case "CreateAcls" -> of("Creations", some("acls", this::acl));
            case "DescribeAcls" -> new Request(api, version, aclFilter());
            case "DeleteAcls" -> of("Filters", some("filters", this::aclFilter));
            case "AlterClientQuotas" -> of(
                    "ValidateOnly",
                    roll("validate", 5) == 0,
                    "Entries",
                    some("entries", () -> struct("Entity", entity(), "Ops", some("changes", this::quotaChange))));
            case "DescribeClientQuotas" -> describeQuotas();
            case "AlterUserScramCredentials" -> alterCredentials();
            case "DescribeUserScramCredentials" -> of(
                    "Users", List.of(struct("Name", user()), struct("Name", name(value("second", "other", "u")))));
            default -> null;
        };
    }

    Struct acl() {
        int type = value("type", pick("known type", 2, 2, 3, 5), 0, ANY, 4, 6, 7, 9);
        return struct(
                "ResourceType",
                type,
                "ResourceName",
                value("name", pick("known name", "t", "t0", "*"), "", "kafka-cluster"),
                "ResourcePatternType",
                value("pattern", pick("known pattern", 3, 4), 0, ANY, 2),
                "Principal",
                odd("principal without a type") ? name("u") : side.bystander(),
                "Host",
                value("host", pick("known host", "*", "127.0.0.1"), "", "a name"),
                "Operation",
                value("operation", pick("known operation", 2, 3, 4, 8), 0, ANY, 13, 99),
                "PermissionType",
                value("permission", pick("known permission", 2, 3), 0, ANY));
    }

    Struct aclFilter() {
        return struct(
                "ResourceTypeFilter",
                value("type", pick("known type", ANY, ANY, 2, 3), 0, 99),
                "ResourceNameFilter",
                value("name", pick("known name", null, null, "t0", "*"), ""),
                "PatternTypeFilter",
                value("pattern", pick("known pattern", ANY, 2, 3, 4), 0, 99),
                "PrincipalFilter",
                side.bystander(),
                "HostFilter",
                value("host", pick("known host", null, null, "*"), ""),
                "Operation",
                value("operation", pick("known operation", ANY, ANY, 2, 3), 0, 99),
                "PermissionType",
                value("permission", pick("known permission", ANY, ANY, 3), 0, 99));
    }

    String user() {
        return name("u");
    }

    /** Each has a name of this sequence, since a default quota would slow down the others. */
    List<Struct> entity() {
        Struct user = struct("EntityType", "user", "EntityName", user());
        Struct clientId = struct("EntityType", "client-id", "EntityName", name("c"));
        Struct anyClientId = struct("EntityType", "client-id", "EntityName", null);
        String shape = value("entity", "known", "none", "user twice", "nonsense", "user and ip", "empty name");
        return switch (shape) {
            case "known" -> pick(
                    "which", List.of(user), List.of(clientId), List.of(user, clientId), List.of(user, anyClientId));
            case "none" -> List.of();
            case "user twice" -> List.of(user, user);
            case "nonsense" -> List.of(struct("EntityType", "nonsense", "EntityName", user()));
            case "user and ip" -> List.of(user, struct("EntityType", "ip", "EntityName", "127.0.0.1"));
            default -> List.of(user, struct("EntityType", "client-id", "EntityName", ""));
        };
    }

    Struct quotaChange() {
        String usual = pick(
                "known key",
                "producer_byte_rate",
                "consumer_byte_rate",
                "request_percentage",
                "controller_mutation_rate");
        double amount = value("amount", pick("known amount", 50.0, 1024.0), 0.0, -1.0, 0.5, 1e30);
        return struct(
                "Key",
                value("key", usual, "connection_creation_rate", "nonsense"),
                "Value",
                Double.doubleToLongBits(amount),
                "Remove",
                roll("remove", 4) == 0);
    }

    Request describeQuotas() {
        Struct own = flip("by user")
                ? struct("EntityType", "user", "MatchType", 0, "Match", user())
                : struct("EntityType", "client-id", "MatchType", 0, "Match", name("c"));
        String otherType = own.get("EntityType").equals("user") ? "client-id" : "user";
        Struct other = struct(
                "EntityType",
                value("entity", otherType, own.str("EntityType"), "ip", "nonsense", ""),
                "MatchType",
                value("match", pick("known match", 1, 2), 0, 9),
                "Match",
                odd("a name to match") ? user() : null);
        return of("Strict", flip("strict"), "Components", flip("one") ? List.of(own) : List.of(own, other));
    }

    Request alterCredentials() {
        Struct change = struct(
                "Name",
                odd("empty name") ? "" : user(),
                "Mechanism",
                value("mechanism", pick("known mechanism", 1, 2), 0, 9),
                "Iterations",
                value("iterations", pick("known iterations", 4096, 8192), 0, 4095, 16_385),
                "Salt",
                new byte[value("salt bytes", 16, 0)],
                "SaltedPassword",
                new byte[value("password bytes", 32, 0)]);
        List<Struct> changes = some("changes", () -> change);
        boolean deletes = !step.plain() && roll("delete", 3) == 0, both = odd("deletes and sets");
        return of(
                "Deletions", deletes || both ? changes : List.of(),
                "Upsertions", !deletes || both ? changes : List.of());
    }
}
