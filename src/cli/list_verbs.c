/* Verbs that list sandboxes and their sessions. */
#include "cli/connection.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "cli/values.h"

static const struct flag all_flags[] = {{"all", 'a', NULL, "list stopped ones too"}, {0}};

static const struct flag filter_flags[] = {
    {"name-prefix", 0, "TEXT", "only names that begin so", "namePrefix"},
    {"tag", 0, "KEY=VALUE", "only those with this tag; may be repeated", "tags", VALUE_PAIRS},
    {"status", 0, "STATUS", "only those that are running, stopping or stopped", "status"},
    {"sort-by", 0, "FIELD", "createdAt, name or statusUpdatedAt (createdAt)", "sortBy"},
    {0},
};

static bool sandbox_runs(const json_t *sandbox)
{
    return json_int_at(sandbox, "expiresAt") != 0;
}

static int list_sandboxes(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"STATUS", "status", CELL_STATUS},
        {"VCPUS", "vcpus", CELL_NUMBER},
        {"MEMORY", "memory", CELL_MEGABYTES},
        {"AGE", "createdAt", CELL_AGE},
        {"STOPS IN", "expiresAt", CELL_TIME_LEFT},
        {"ISOLATION", "isolation"},
        {"NODE", "node", CELL_TEXT, true},
        {"TAGS", "tags", CELL_TEXT, true},
        {0},
    };
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/v2/sandboxes");
    /* The API finds a prefix only in that order. */
    if (args_value(args, "name-prefix") && !args_value(args, "sort-by"))
        client_add_query(&path, "sortBy", "name");
    if (values_add_query(&path, args, filter_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_listing listing = {.key = "sandboxes", .keeps = sandbox_runs, .hidden_are = "stopped"};
    return listing_print(&client, args, &path, &listing, columns, err);
}

const struct verb verb_ls = {
    .name = "ls",
    .aliases = {"list"},
    .summary = "List running sandboxes",
    .flags = {all_flags, page_flags, filter_flags, json_flags},
    .run = list_sandboxes,
};

static bool session_runs(const json_t *session)
{
    return json_int_at(session, "stoppedAt") == 0;
}

static int list_sessions(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"STATUS", "status", CELL_STATUS},
        {"STARTED", "startedAt", CELL_DATE},
        {"VCPUS", "vcpus", CELL_NUMBER},
        {"TIMEOUT", "timeout", CELL_DURATION},
        {"RAN FOR", "duration", CELL_DURATION, true},
        {"CPU", "activeCpuDurationMs", CELL_DURATION, true},
        {"NODE", "node", CELL_TEXT, true},
        {"STOP REASON", "stopReason", CELL_TEXT, true},
        {0},
    };
    auto_client client = {0};
    /* An unknown name would only give an empty list. */
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    auto_buf path = {0};
    buf_add_text(&path, "/v2/sandboxes/sessions");
    client_add_query(&path, "name", args->words[0]);
    auto_listing listing = {.key = "sessions", .keeps = session_runs, .hidden_are = "stopped"};
    return listing_print(&client, args, &path, &listing, columns, err);
}

static const struct verb sessions_ls = {
    .name = "ls",
    .aliases = {"list"},
    .words = "NAME",
    .summary = "List a sandbox's running session, or with --all its history",
    .flags = {all_flags, page_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = list_sessions,
};

const struct verb verb_sessions = {
    .name = "sessions",
    .summary = "Show when a sandbox ran, and why it stopped",
    .verbs = (const struct verb *const[]){&sessions_ls, NULL},
};
