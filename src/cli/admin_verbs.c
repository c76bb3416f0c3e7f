/* Verbs that manage tokens, projects and teams. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/values.h"

struct collection {
    const char *one, *many; /* as the API's paths and answers call them */
    const struct column *columns;
    const struct column *details; /* for one alone */
};

/* A verb's context. */
struct operation {
    const struct collection *collection;
    const char *method;
};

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
    {"MAX SANDBOXES", "maxSandboxes", CELL_NUMBER, true},
    {"MAX VCPUS", "maxVcpus", CELL_NUMBER, true},
    {"MAX STORAGE", "maxStorageBytes", CELL_BYTES, true},
    {0},
};

static const struct column project_details[] = {
    {"name", "name"},
    {"team", "team"},
    {"id", "id"},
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

static const struct collection tokens = {"token", "tokens", token_columns, token_columns};
static const struct collection teams = {"team", "teams", team_columns, team_columns};
static const struct collection projects = {"project", "projects", project_columns, project_details};

static const struct flag project_flags[] = {
    {"default-image", 0, "IMAGE", "for a sandbox that names none", "defaultImage", VALUE_TEXT,
     "null"},
    {"default-region", 0, "REGION", "for a sandbox that names none", "defaultRegion", VALUE_TEXT,
     "null"},
    {"default-network-policy", 0, "MODE", "allow-all or deny-all", "defaultNetworkPolicy.mode",
     VALUE_TEXT, "null"},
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
    {"expires", 0, "TIME", "after this long, such as 30d (never)", "expiresIn", VALUE_DURATION},
    {0},
};

static json_t *request_from_flags(const struct args *args, struct error *err)
{
    auto_json *request = json_object();
    for (const struct flag *const *table = args->verb->flags; *table; table++)
        if (values_put(request, args, *table, err) < 0)
            return NULL;
    if (json_is_null(value_at(request, "defaultNetworkPolicy.mode")))
        json_object_set_new(request, "defaultNetworkPolicy", json_null());
    return TAKE(request);
}

/* The verb's word names the object: in the body of a POST, and otherwise in the path. */
static json_t *call(const struct home *home, const struct args *args, struct error *err)
{
    const struct operation *operation = args->verb->context;
    const char *method = operation->method, *name = args->words[0];
    bool creates = strcmp(method, "POST") == 0, changes = strcmp(method, "PATCH") == 0;
    auto_json *request = request_from_flags(args, err);
    if (!request)
        return NULL;
    if (changes && json_object_size(request) == 0) {
        error_set(err, 400, USAGE_ERROR, "there is nothing to set");
        return NULL;
    }
    static const struct flag name_value = {.value = "NAME", .field = "name"};
    auto_client client = {0};
    if ((creates && name && value_put(request, &name_value, "the name", name, err) < 0) ||
        connect_server(home, args, &client, err) < 0)
        return NULL;
    const char *all = PATH("/sandlot/v1/%s", operation->collection->many);
    const char *path = name && !creates ? API_PATH(PATH("%s/", all), name, "") : all;
    return client_call(&client, method, path, creates || changes ? TAKE(request) : NULL, err);
}

static void add_token_status(json_t *token)
{
    int64_t expires_at = json_int_at(token, "expiresAt");
    const char *unless_revoked = expires_at && expires_at <= epoch_ms() ? "expired" : "active";
    json_put_text(token, "status", json_int_at(token, "revokedAt") ? "revoked" : unless_revoked);
}

static int call_and_report(const struct home *home, const struct args *args, struct error *err)
{
    const struct operation *operation = args->verb->context;
    const struct collection *collection = operation->collection;
    auto_json *reply = call(home, args, err);
    if (!reply)
        return -1;
    json_t *result = json_object_get(reply, args->word_count ? collection->one : collection->many);
    if (json_object_get(reply, "webhookSecret"))
        json_put_text(result, "webhookSecret", json_text_at(reply, "webhookSecret"));
    for (size_t i = 0; collection == &tokens && i < json_array_size(result); i++)
        add_token_status(json_array_get(result, i));
    if (args_value(args, "json") || strcmp(operation->method, "DELETE") != 0)
        print_report(args, result, args->word_count ? collection->details : collection->columns);
    return 0;
}

static int create_token(const struct home *home, const struct args *args, struct error *err)
{
    if (args_value(args, "read-only") && args_value(args, "admin"))
        return fail_usage(err, "--read-only and --admin exclude each other");
    /* Elsewhere it is harmless, but here it would seem to limit the token. */
    if (args_value(args, "scope"))
        return fail_usage(err, "a token is limited by --project or --team, not --scope");
    auto_json *reply = call(home, args, err);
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

/* clang-format off */
#define CALLS(collection, method) .context = &(const struct operation){&(collection), (method)}
#define LISTER(collection, text)                                                                   \
    &(const struct verb){.name = "ls", .aliases = {"list"}, .summary = (text),                     \
                         .flags = {json_flags}, .run = call_and_report, CALLS(collection, "GET")}
#define ON_ONE(collection, method, word, ...)                                                      \
    &(const struct verb){.words = (word), .min_words = 1, .max_words = 1, .run = call_and_report,  \
                         CALLS(collection, method), __VA_ARGS__}
/* clang-format on */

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
    ON_ONE(tokens, "DELETE", "ID", .name = "revoke", .aliases = {"rm"},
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
    ON_ONE(projects, "POST", "PROJECT", .name = "create", .summary = "Make a project",
           .flags = {owner_flags, project_flags, json_flags}),
    LISTER(projects, "List the projects that the token reaches"),
    ON_ONE(projects, "GET", "PROJECT", .name = "show", .summary = "Show a project's settings",
           .flags = {json_flags}),
    ON_ONE(projects, "PATCH", "PROJECT", .name = "set",
           .summary = "Change a project's settings; the value none clears one",
           .flags = {project_flags, json_flags}),
    ON_ONE(projects, "DELETE", "PROJECT", .name = "rm", .aliases = {"remove"},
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
    ON_ONE(teams, "POST", "TEAM", .name = "create", .summary = "Make a team",
           .flags = {json_flags}),
    LISTER(teams, "List the teams"),
    ON_ONE(teams, "DELETE", "TEAM", .name = "rm", .aliases = {"remove"},
           .summary = "Delete a team that has no projects", .flags = {json_flags}),
    NULL,
};

const struct verb verb_team = {
    .name = "team",
    .aliases = {"teams"},
    .summary = "Manage teams, which hold projects",
    .verbs = team_verbs,
};
