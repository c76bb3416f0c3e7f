/* Verbs that take, show, restore and delete snapshots. */
#include "base/text.h"
#include "cli/collection.h"
#include "cli/connection.h"
#include "cli/listing.h"
#include "cli/sandboxes.h"
#include "cli/values.h"

static const struct flag snapshot_flags[] = {
    {"live", 0, NULL, "let the sandbox run on", "live", .none = "true"},
    {"stop", 0, NULL, "changes nothing: without --live the sandbox stops"},
    {"expiration", 0, "TIME", "how long it lasts after its last use, or none", "expiration",
     VALUE_DURATION, "0"},
    {"silent", 0, NULL, "do not print its id"},
    {0},
};

static int take(const struct home *home, const struct args *args, struct error *err)
{
    if (args_value(args, "live") && args_value(args, "stop"))
        return fail_usage(err, "--live and --stop exclude each other");
    auto_json *request = json_object();
    auto_client client = {0};
    if (values_put(request, args, snapshot_flags, err) < 0)
        return -1;
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    const json_t *sandbox = json_object_get(view, "sandbox");
    const char *current = json_text_at(sandbox, "currentSnapshotId");
    if (!sandbox_is_running(sandbox))
        return fail_input(err, "%s is not running%s%s", view_name(view),
                          *current ? "; its files are in " : "", current);
    auto_json *reply = client_call(
        &client, "POST", SESSION_PATH(view_session_id(view), "/snapshot"), TAKE(request), err);
    if (!reply)
        return -1;
    json_t *snapshot = json_object_get(reply, "snapshot");
    json_object_set(snapshot, "pausedUs", json_object_get(reply, "pausedUs"));
    if (args_value(args, "json"))
        print_json(snapshot);
    else if (!args_value(args, "silent"))
        print_line(json_text_at(snapshot, "id"));
    return 0;
}

const struct verb verb_snapshot = {
    .name = "snapshot",
    .words = "NAME",
    .summary = "Save a running sandbox's files, and print the snapshot's id",
    .details = "The sandbox stops, unless --live is given.\n",
    .flags = {snapshot_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = take,
};

static const struct flag filter_flags[] = {
    {"all", 'a', NULL, "list deleted ones too"},
    {"name", 0, "NAME", "only those of this sandbox", "name"},
    {0},
};

static bool is_kept(const json_t *snapshot)
{
    return !text_equal(json_text_at(snapshot, "status"), "deleted");
}

static int list(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"SANDBOX", "sourceSandboxName"},
        {"STATUS", "status", CELL_STATUS},
        {"SAFE", "safe", CELL_TEXT, true},
        {"SIZE", "sizeBytes", CELL_BYTES},
        {"AGE", "createdAt", CELL_AGE},
        {"EXPIRES IN", "expiresAt", CELL_TIME_LEFT},
        {"MADE BY", "creationMethod", CELL_TEXT, true},
        {0},
    };
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/v2/sandboxes/snapshots");
    if (values_add_query(&path, args, filter_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_listing listing = {.key = "snapshots", .keeps = is_kept, .hidden_are = "deleted"};
    return listing_print(&client, args, &path, &listing, columns, err);
}

static int show(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column details[] = {
        {"id", "id"},
        {"status", "status"},
        {"size", "sizeBytes", CELL_BYTES},
        {"created", "createdAt", CELL_DATE},
        {"last-used", "lastUsedAt", CELL_DATE, true},
        {"expires", "expiresAt", CELL_DATE},
        {"made-by", "creationMethod", CELL_TEXT, true},
        {"parent", "parentId"},
        {"sandbox", "sourceSandboxName"},
        {"session", "sourceSessionId"},
        {"region", "region"},
        {"safe", "safe", CELL_TEXT, true},
        {"safe-since", "safeAt", CELL_DATE, true},
        {0},
    };
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply = client_call(&client, "GET", SNAPSHOT_PATH(args->words[0]), NULL, err);
    if (!reply)
        return -1;
    print_report(args, json_object_get(reply, "snapshot"), details);
    return 0;
}

static int roll_back(const struct home *home, const struct args *args, struct error *err)
{
    const char *name = args->words[0];
    auto_json *change = json_pack("{ss}", "currentSnapshotId", args->words[1]);
    if (!change)
        return fail_usage(err, "the snapshot's id is not UTF-8");
    auto_client client = {0};
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    bool runs = sandbox_is_running(json_object_get(view, "sandbox"));
    if (runs && !args_value(args, "stop"))
        return fail_input(err, "%s is running; --stop lets this stop it", name);
    auto_json *reply = client_call(&client, "PATCH", SANDBOX_PATH(name, ""), TAKE(change), err);
    /* In this order, the stop's own snapshot neither becomes current nor evicts the chosen one. */
    if (reply && runs) {
        json_decref(reply);
        reply =
            client_call(&client, "POST", SESSION_PATH(view_session_id(view), "/stop"), NULL, err);
    }
    if (!reply)
        return -1;
    if (args_value(args, "json"))
        print_json(json_object_get(reply, "sandbox"));
    return 0;
}

static json_t *remove_snapshot(struct client *client, const char *id, struct error *err)
{
    return client_call(client, "DELETE", SNAPSHOT_PATH(id), NULL, err);
}

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, remove_snapshot, "snapshot", err);
}

static const struct verb snapshots_ls = {
    .name = "ls",
    .aliases = {"list"},
    .summary = "List the project's snapshots",
    .flags = {filter_flags, page_flags, json_flags},
    .run = list,
};

static const struct verb snapshots_get = {
    .name = "get",
    .words = "SNAPSHOT",
    .summary = "Show a snapshot",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = show,
};

static const struct verb snapshots_rollback = {
    .name = "rollback",
    .aliases = {"restore"},
    .words = "NAME SNAPSHOT",
    .summary = "Make a sandbox resume from another snapshot",
    .flags = {(const struct flag[]){{"stop", 0, NULL, "stop it, if it runs"}, {0}}, json_flags},
    .min_words = 2,
    .max_words = 2,
    .run = roll_back,
};

static const struct verb snapshots_rm = {
    .name = "rm",
    .aliases = {"delete", "remove"},
    .words = "SNAPSHOT...",
    .summary = "Delete snapshots; what was built on them keeps its files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};

const struct verb verb_snapshots = {
    .name = "snapshots",
    .summary = "List, restore and delete snapshots",
    .verbs = (const struct verb *const[]){&snapshots_ls, &snapshots_get, &verb_snapshots_tree,
                                          &snapshots_rollback, &snapshots_rm, NULL},
};
