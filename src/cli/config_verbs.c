/* Verbs that show and change a sandbox's config. */
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/sandboxes.h"
#include "cli/values.h"

/* Each is titled as the verb that sets it. */
static const struct column columns[] = {
    {"vcpus", "vcpus"},
    {"memory", "memory", CELL_MEGABYTES},
    {"timeout", "timeout", CELL_DURATION},
    {"persistent", "persistent"},
    {"region", "region"},
    {"network-policy", "networkPolicy.mode"},
    {"allowed-domains", "networkPolicy.allowedDomains", CELL_TEXT, true},
    {"allowed-cidrs", "networkPolicy.allowedCIDRs", CELL_TEXT, true},
    {"denied-cidrs", "networkPolicy.deniedCIDRs", CELL_TEXT, true},
    {"secrets", "secrets", CELL_TEXT, true},
    {"ports", "ports", CELL_TEXT, true},
    {"tags", "tags"},
    {"image", "image"},
    {"current-snapshot", "currentSnapshotId"},
    {"failover-regions", "failoverRegions", CELL_TEXT, true},
    {"network-id", "networkId", CELL_TEXT, true},
    {"mounts", "mounts", CELL_TEXT, true},
    {"snapshot-expiration", "snapshotExpiration", CELL_DURATION, true},
    {"keep-last-snapshots", "keepLastSnapshots", CELL_TEXT, true},
    {0},
};

/* Values that `create` has no flag for. */
static const struct flag other_values[] = {
    {"persistent", 0, "BOOL", "", "persistent", VALUE_BOOL},
    {"current-snapshot", 0, "ID", "", "currentSnapshotId"},
    {0},
};

static const struct flag mode_flags[] = {
    {"mode", 0, "MODE", "the same as --network-policy", "networkPolicy.mode"},
    {0},
};

static void print_config(const struct args *args, const json_t *view)
{
    auto_json *sandbox = view_sandbox_with_routes(view);
    if (!args_value(args, "json")) {
        json_t *ports = json_array();
        size_t i;
        json_t *route;
        json_array_foreach (json_object_get(sandbox, "routes"), i, route)
            json_array_append_new(ports, json_sprintf("%d=%s", (int)json_int_at(route, "port"),
                                                      json_text_at(route, "url")));
        json_object_set_new(sandbox, "ports", ports);
    }
    print_report(args, sandbox, columns);
}

static int show(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    print_config(args, view);
    return 0;
}

/* The API replaces the retention policy whole, while each verb sets a part of it. */
static int complete_retention(struct client *client, const char *name, json_t *change,
                              struct error *err)
{
    json_t *policy = json_object_get(change, "keepLastSnapshots");
    if (!policy)
        return 0;
    auto_json *view = get_sandbox(client, name, err);
    if (!view)
        return -1;
    if (json_object_get(policy, "count") && json_int_at(policy, "count") == 0)
        return json_object_set_new(change, "keepLastSnapshots", json_null());
    json_object_update_missing(policy, value_at(view, "sandbox.keepLastSnapshots"));
    return 0;
}

static int apply(const struct home *home, const struct args *args, json_t *change,
                 struct error *err)
{
    const char *name = args->words[0];
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0 ||
        allow_secret_domains(&client, args, change, err) < 0 ||
        complete_retention(&client, name, change, err) < 0)
        return -1;
    auto_json *reply =
        client_call(&client, "PATCH", SANDBOX_PATH(name, ""), json_incref(change), err);
    if (!reply)
        return -1;
    const json_t *sandbox = json_object_get(reply, "sandbox");
    json_t *policy = json_object_get(change, "networkPolicy");
    /* A tighter policy must not wait for the next session. */
    if (policy && sandbox_is_running(sandbox)) {
        const char *path =
            SESSION_PATH(json_text_at(sandbox, "currentSessionId"), "/network-policy");
        auto_json *applied = client_call(&client, "POST", path, json_incref(policy), err);
        if (!applied && err->status != 410)
            return fail_context(err, "the running session keeps its policy");
    }
    print_config(args, reply);
    return 0;
}

/* The verb is named after the flag that says what its value is. */
static int set_from_word(const struct home *home, const struct args *args, struct error *err)
{
    const char *name = args->verb->name;
    const struct flag *flag = args_find_flag(
        (const struct flag *[]){config_flags, other_values, NULL}, PATH("--%s", name));
    auto_json *change = json_object();
    if (value_put(change, flag, name, args->words[1], err) < 0)
        return -1;
    return apply(home, args, change, err);
}

/* The verb's context is the JSON to begin with, which no flags at all would send. */
static int set_from_flags(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *change = json_parse_object(bytes_of_text(args->verb->context));
    for (const struct flag *const *table = args->verb->flags; *table; table++)
        if (values_put(change, args, *table, err) < 0)
            return -1;
    if (text_equal(args->verb->name, "network-policy") && !json_object_get(change, "networkPolicy"))
        return fail_usage(err, "%s needs a mode or a rule", args->verb->name);
    return check_policy(args, err) < 0 ? -1 : apply(home, args, change, err);
}

/* clang-format off */
#define WORD_SETTER(verb_name, value, text)                                                        \
    &(const struct verb){.name = (verb_name), .words = "NAME " value, .summary = (text),           \
                         .flags = {json_flags}, .min_words = 2, .max_words = 2,                    \
                         .run = set_from_word}
#define FLAG_SETTER(verb_name, empty, text, ...)                                                   \
    &(const struct verb){.name = (verb_name), .words = "NAME", .summary = (text),                  \
                         .flags = {__VA_ARGS__, json_flags}, .min_words = 1, .max_words = 1,       \
                         .run = set_from_flags, .context = (empty)}
/* clang-format on */

static const struct verb config_list = {
    .name = "list",
    .aliases = {"ls", "show"},
    .words = "NAME",
    .summary = "Show the config",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = show,
};

static const struct verb *const config_verbs[] = {
    &config_list,
    WORD_SETTER("vcpus", "N", "Set the virtual CPUs of later sessions"),
    WORD_SETTER("timeout", "TIME", "Set how long later sessions run"),
    WORD_SETTER("persistent", "true|false", "Set whether a stop keeps the files"),
    WORD_SETTER("region", "REGION", "Set the region of later sessions"),
    FLAG_SETTER("tags", "{\"tags\":{}}", "Replace the tags", tag_flags),
    FLAG_SETTER("network-policy", "{}", "Replace the network policy", policy_flags, mode_flags,
                secret_flags),
    FLAG_SETTER("secrets", "{\"secrets\":[]}", "Replace the secrets that it uses", secret_flags),
    FLAG_SETTER("ports", "{\"ports\":[]}", "Replace the published ports", port_flags),
    FLAG_SETTER("mounts", "{\"mounts\":{}}", "Replace the mounted drives", mount_flags),
    WORD_SETTER("failover-regions", "A,B|none", "Set the regions to fall back on"),
    WORD_SETTER("network-id", "ID|none", "Set the private network"),
    WORD_SETTER("current-snapshot", "ID", "Set the snapshot to resume from"),
    WORD_SETTER("snapshot-expiration", "TIME|none", "Set how long snapshots last"),
    WORD_SETTER("keep-last-snapshots", "N", "Keep only so many snapshots, or with 0 all"),
    WORD_SETTER("keep-last-snapshots-for", "TIME|none", "Set how long the kept snapshots last"),
    WORD_SETTER("delete-evicted-snapshots", "true|false", "Set whether the others go at once"),
    NULL,
};

const struct verb verb_config = {
    .name = "config",
    .summary = "Show or change a sandbox's config",
    .verbs = config_verbs,
};
