/* Verbs that manage tokens, projects and teams. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/collection.h"
#include "cli/values.h"

static const struct column token_columns[] = {
    {"ID", "id"},
    {"NAME", "name"},
    {"STATUS", "status", CELL_STATUS},
    {"KIND", "kind"},
    {"SCOPE", "scope"},
    {"PROJECT", "project"},
    {"CREATED", "createdAt", CELL_DATE},
    {"EXPIRES", "expiresAt", CELL_DATE},
    {0},
};

static const struct column team_columns[] = {
    {"NAME", "name"}, {"ID", "id"}, {"CREATED", "createdAt", CELL_DATE}, {0}};

static const struct column project_columns[] = {
    {"NAME", "name"},
    {"TEAM", "team"},
    {"ID", "id"},
    {"ISOLATION", "isolation", CELL_TEXT, true},
    {"MAX SANDBOXES", "maxSandboxes", CELL_NUMBER, true},
    {"MAX VCPUS", "maxVcpus", CELL_NUMBER, true},
    {"MAX STORAGE", "maxStorageBytes", CELL_BYTES, true},
    {0},
};

static const struct column project_details[] = {
    {"name", "name"},
    {"team", "team"},
    {"id", "id"},
    {"isolation", "isolation"},
    {"default-image", "defaultImage"},
    {"default-region", "defaultRegion"},
    {"default-network-policy", "defaultNetworkPolicy.mode"},
    {"max-sandboxes", "maxSandboxes"},
    {"max-vcpus", "maxVcpus"},
    {"max-storage", "maxStorageBytes", CELL_BYTES},
    {"max-requests-per-minute", "maxRequestsPerMinute"},
    {"webhook-url", "webhookUrl"},
    {"webhook-secret", "webhookSecret", CELL_TEXT, true},
    {0},
};

static void add_token_status(json_t *token, const json_t *reply)
{
    int64_t expires_at = json_int_at(token, "expiresAt");
    const char *unless_revoked = expires_at && expires_at <= epoch_ms() ? "expired" : "active";
    json_put_text(token, "status", json_int_at(token, "revokedAt") ? "revoked" : unless_revoked);
}

static void add_webhook_secret(json_t *project, const json_t *reply)
{
    if (json_object_get(reply, "webhookSecret"))
        json_put_text(project, "webhookSecret", json_text_at(reply, "webhookSecret"));
}

static const struct collection tokens = {"token", "tokens", token_columns, token_columns,
                                         add_token_status};
static const struct collection teams = {"team", "teams", team_columns, team_columns};
static const struct collection projects = {"project", "projects", project_columns, project_details,
                                           add_webhook_secret};

static const struct flag project_flags[] = {
    {"isolation", 0, "KIND", "microvm, or container, which shares the host's kernel (the server's)",
     "isolation", VALUE_TEXT, "null"},
    {"default-image", 0, "IMAGE", "for a sandbox that names none", "defaultImage", VALUE_TEXT,
     "null"},
    {"default-region", 0, "REGION", "for a sandbox that names none", "defaultRegion", VALUE_TEXT,
     "null"},
    {"default-network-policy", 0, "MODE", "allow-all or deny-all", "defaultNetworkPolicy.mode",
     VALUE_TEXT, "null"},
    {"default-network-policy-file", 0, "FILE", "or the policy in this JSON file",
     "defaultNetworkPolicy", VALUE_POLICY_FILE},
    {"max-sandboxes", 0, "N", "how many may run at once", "maxSandboxes", VALUE_NUMBER, "null"},
    {"max-vcpus", 0, "N", "how many vCPUs those may have", "maxVcpus", VALUE_NUMBER, "null"},
    {"max-storage", 0, "SIZE", "for disks and snapshots, such as 20G", "maxStorageBytes",
     VALUE_SIZE, "null"},
    {"max-requests-per-minute", 0, "N", "to the API", "maxRequestsPerMinute", VALUE_NUMBER, "null"},
    {"webhook-url", 0, "URL", "gets events; their new secret is printed once", "webhookUrl",
     VALUE_TEXT, "null"},
    {0},
};

static const struct flag new_token_flags[] = {
    {"name", 0, "NAME", "what the audit log calls it", "name"},
    {"project", 0, "PROJECT", "the project that it reaches (default)", "project"},
    {"team", 0, "TEAM", "reach all of this team's projects instead", "team"},
    {"read-only", 0, NULL, "let it change and start nothing", "kind", .none = "\"read\""},
    {"admin", 0, NULL, "let it do everything, in every project", "kind", .none = "\"admin\""},
    {"metrics", 0, NULL, "let it read /metrics, and nothing else", "kind", .none = "\"metrics\""},
    {"expires", 0, "TIME", "after this long, such as 30d (never)", "expiresIn", VALUE_DURATION},
    {0},
};

static int settle_default_policy(const struct args *args, json_t *request, struct error *err)
{
    if (args_value(args, "default-network-policy") &&
        args_value(args, "default-network-policy-file"))
        return fail_usage(err, "--default-network-policy and its file exclude each other");
    if (args_value(args, "default-network-policy") &&
        json_is_null(value_at(request, "defaultNetworkPolicy.mode")))
        json_object_set_new(request, "defaultNetworkPolicy", json_null());
    return 0;
}

static int create_token(const struct home *home, const struct args *args, struct error *err)
{
    if (args_value(args, "read-only") && args_value(args, "admin"))
        return fail_usage(err, "--read-only and --admin exclude each other");
    if (args_value(args, "metrics") && (args_value(args, "read-only") || args_value(args, "admin")))
        return fail_usage(err, "--metrics excludes --read-only and --admin");
    /* Elsewhere it is harmless, but here it would seem to limit the token. */
    if (args_value(args, "scope"))
        return fail_usage(err, "a token is limited by --project or --team, not --scope");
    auto_json *reply = collection_call(home, args, err);
    if (!reply)
        return -1;
    json_t *token = json_object_get(reply, "token");
    json_put_text(token, "secret", json_text_at(reply, "secret"));
    if (args_value(args, "json")) {
        print_json(token);
        return 0;
    }
    if (isatty(STDERR_FILENO))
        log_line("this is %s, which is not shown again", json_text_at(token, "id"));
    print_line(json_text_at(token, "secret"));
    return 0;
}

static const struct verb token_create = {
    .name = "create",
    .summary = "Make a token, and print it this once",
    .flags = {new_token_flags, json_flags},
    .run = create_token,
    CALLS(tokens, "POST"),
};

static const struct verb *const token_verbs[] = {
    &token_create,
    LISTER(tokens, "List the tokens, without their secrets"),
    ON_ONE("ID", CALLS(tokens, "DELETE"), .name = "revoke", .aliases = {"rm"},
           .summary = "Refuse a token from now on", .flags = {json_flags}),
    NULL,
};

const struct verb verb_token = {
    .name = "token",
    .aliases = {"tokens"},
    .summary = "Make, list and revoke tokens",
    .verbs = token_verbs,
};

static const struct flag owner_flags[] = {
    {"team", 0, "TEAM", "the team that it belongs to (default)", "team"},
    {0},
};

static const struct verb *const project_verbs[] = {
    ON_ONE("PROJECT", CALLS(projects, "POST", settle_default_policy), .name = "create",
           .summary = "Make a project", .flags = {owner_flags, project_flags, json_flags}),
    LISTER(projects, "List the projects that the token reaches"),
    ON_ONE("PROJECT", CALLS(projects, "GET"), .name = "show",
           .summary = "Show a project's settings", .flags = {json_flags}),
    ON_ONE("PROJECT", CALLS(projects, "PATCH", settle_default_policy), .name = "set",
           .summary = "Change a project's settings; the value none clears one",
           .flags = {project_flags, json_flags}),
    ON_ONE("PROJECT", CALLS(projects, "DELETE"), .name = "rm", .aliases = {"remove"},
           .summary = "Delete a project that has no sandboxes", .flags = {json_flags}),
    NULL,
};

const struct verb verb_project = {
    .name = "project",
    .aliases = {"projects"},
    .summary = "Manage projects, with their defaults, quotas and webhook",
    .verbs = project_verbs,
};

static const struct verb *const team_verbs[] = {
    ON_ONE("TEAM", CALLS(teams, "POST"), .name = "create", .summary = "Make a team",
           .flags = {json_flags}),
    LISTER(teams, "List the teams"),
    ON_ONE("TEAM", CALLS(teams, "DELETE"), .name = "rm", .aliases = {"remove"},
           .summary = "Delete a team that has no projects", .flags = {json_flags}),
    NULL,
};

const struct verb verb_team = {
    .name = "team",
    .aliases = {"teams"},
    .summary = "Manage teams, which hold projects",
    .verbs = team_verbs,
};
