/* Tools that make, branch and end sandboxes. */
#include <ctype.h>

#include "base/crypto.h"
#include "base/text.h"
#include "base/thread.h"
#include "mcp/holdings.h"
#include "mcp/janitor.h"
#include "mcp/tools.h"

#define LABEL_MAX 32
#define RETRY_MS 200

#define LABEL_ARGUMENT                                                                             \
    {                                                                                              \
        "label", MEMBER_TEXT, OPTIONAL,                                                            \
            "A word for its purpose, which becomes part of its name: letters, digits, - and _.",   \
            .max = LABEL_MAX                                                                       \
    }

static const struct member sandbox_results[] = {
    {"sandbox", MEMBER_TEXT, REQUIRED, "Its name, for the other tools."},
    {"status", MEMBER_TEXT, REQUIRED},
    {"cwd", MEMBER_TEXT, REQUIRED, "Where commands and relative paths start."},
    {"network", MEMBER_TEXT, REQUIRED, "What it can reach."},
    {"stopsInSeconds", MEMBER_INT, OPTIONAL},
    {"handedOver", MEMBER_BOOL, OPTIONAL, "It is the user's own."},
    {0},
};

static bool is_running(const json_t *view)
{
    return text_equal(json_text_at(json_object_get(view, "sandbox"), "status"), "running");
}

static json_t *describe(const json_t *view)
{
    const json_t *sandbox = json_object_get(view, "sandbox");
    const char *name = json_text_at(sandbox, "name");
    json_t *shown =
        JSON("{ss ss ss so}", "sandbox", name, "status", json_text_at(sandbox, "status"), "cwd",
             json_text_at(sandbox, "cwd"), "network",
             tools_describe_network(json_object_get(sandbox, "networkPolicy")));
    if (is_running(view))
        json_put_int(shown, "stopsInSeconds",
                     MAX(0, json_int_at(sandbox, "expiresAt") - epoch_ms()) / 1000);
    if (holdings_is_given(name))
        json_object_set_new(shown, "handedOver", json_true());
    return shown;
}

/* A model chooses no whole name, so it can neither take one nor learn that one is taken. */
static int choose_name(const struct tool_call *call, struct buf *ret, struct error *err)
{
    const char *label = call_text(call, "label");
    for (const char *at = label; at && *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_')
            return fail_input(err, "label can have only letters, digits, - and _");
    char digits[ID_SIZE];
    id_generate("", digits);
    buf_printf(ret, "mcp-%s%s%.10s", label ? label : "", label ? "-" : "", digits);
    return 0;
}

/* Sends a create or a fork, and returns the view of what is now ours. */
static json_t *make_sandbox(struct tool_call *call, const char *path, json_t *config,
                            struct error *err)
{
    auto_buf name = {0};
    if (choose_name(call, &name, err) < 0 || holdings_reserve(QUOTA_SANDBOXES, err) < 0)
        return NULL;
    json_put_text(config, "name", name.data);
    janitor_note_sandbox((struct pin){name.data}, true);
    json_t *view;
    while (!(view = client_call(&call->client, "POST", path, json_incref(config), err)) &&
           text_equal(err->code, "image_not_ready") && call_check(call, err) == 0)
        sleep_ms(RETRY_MS);
    if (view) {
        struct pin pin = pin_of(json_object_get(view, "sandbox"));
        janitor_note_sandbox(pin, false);
        holdings_add_sandbox(pin);
        return view;
    }
    holdings_unreserve(QUOTA_SANDBOXES);
    /* If the answer was lost, it may exist. */
    if (err->status >= 500)
        janitor_note_sandbox((struct pin){name.data}, false);
    else
        janitor_forget(name.data);
    /* The server's own words would name the drive's writer, which may be another's. */
    if (text_equal(err->code, "drive_in_use"))
        error_set(err, 409, "drive_in_use", "another sandbox is writing to a drive that it needs");
    return NULL;
}

static json_t *create_sandbox(struct tool_call *call, struct error *err)
{
    auto_json *config = json_deep_copy(call->grant->config);
    const char *snapshot = call_text(call, "snapshotId");
    if (snapshot) {
        auto_json *owner = holdings_find_snapshot(snapshot, err);
        if (!owner)
            return NULL;
        json_object_del(config, "image");
        json_object_set_new(config, "source",
                            JSON("{ss ss}", "type", "snapshot", "snapshotId", snapshot));
    }
    auto_json *view = make_sandbox(call, "/v3/sandboxes", config, err);
    return view ? describe(view) : NULL;
}

const struct mcp_tool tool_create_sandbox = {
    "create_sandbox",
    "Create a sandbox",
    "Starts a new sandbox, an isolated Linux machine, and returns its name. Its files last from "
    "one call to the next, so use one sandbox for a whole task. The user has fixed its image, "
    "size and network access.",
    (const struct member[]){
        LABEL_ARGUMENT,
        {"snapshotId", MEMBER_TEXT, OPTIONAL,
         "Start with the files of this snapshot, from snapshot_sandbox.", .max = WORD_MAX},
        {0},
    },
    sandbox_results,
    create_sandbox,
    TOOL_MAKES_SANDBOX,
};

/* A fork inherits whatever it is not given, and its source may have more than the grant allows. */
static json_t *fork_config(const struct grant *grant)
{
    json_t *config = JSON("{sb s[] s[] s{} sn sn}", "live", true, "ports", "secrets", "tags",
                          "networkId", "keepLastSnapshots");
    json_object_update_new(config, json_deep_copy(grant->config));
    json_object_del(config, "image");
    json_object_del(config, "source");
    /* A drive has one writer, which the source may be. */
    json_object_del(config, "mounts");
    return config;
}

static json_t *fork_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    auto_json *source = holdings_get(call, name, err);
    auto_json *config = fork_config(call->grant);
    auto_json *view = source ? make_sandbox(call, SANDBOX_PATH(name, "/fork"), config, err) : NULL;
    if (!view)
        return NULL;
    /* If the source is still the same, it was so throughout. */
    auto_json *again = holdings_get(call, name, err);
    if (again)
        return describe(view);
    struct pin pin = pin_of(json_object_get(view, "sandbox"));
    holdings_drop_sandbox(pin.name);
    if (pinned_delete(&call->client, pin, &(struct error){0}) < 0)
        janitor_note_sandbox(pin, false);
    return NULL;
}

const struct mcp_tool tool_fork_sandbox = {
    "fork_sandbox",
    "Fork a sandbox",
    "Starts a new sandbox with a copy of another's files as they are now, and leaves that one as "
    "it is. It takes about as long as a create, at any size. Use it to try several things from "
    "one starting point. Processes, published ports and mounted drives are not copied.",
    (const struct member[]){SANDBOX_ARGUMENT, LABEL_ARGUMENT, {0}},
    sandbox_results,
    fork_sandbox,
    TOOL_MAKES_SANDBOX,
};

static json_t *list_sandboxes(struct tool_call *call, struct error *err)
{
    auto_json *names = holdings_sandboxes();
    auto_json *list = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        auto_json *view = holdings_get(call, json_string_value(json_array_get(names, i)), err);
        if (view)
            json_array_append_new(list, describe(view));
        else if (err->status != 404)
            return NULL;
    }
    return JSON("{sO so sI}", "sandboxes", list, "snapshots", holdings_snapshots(), "maxSandboxes",
                (json_int_t)call->grant->max_sandboxes);
}

static const struct member snapshot_results[] = {
    {"snapshotId", MEMBER_TEXT, REQUIRED},
    {"sandbox", MEMBER_TEXT, REQUIRED},
    {0},
};

const struct mcp_tool tool_list_sandboxes = {
    "list_sandboxes",
    "List sandboxes",
    "Lists the sandboxes and snapshots that you can use: those that you made, and any sandbox "
    "that the user handed over.",
    (const struct member[]){{0}},
    (const struct member[]){
        {"sandboxes", MEMBER_LIST, REQUIRED, .members = sandbox_results},
        {"snapshots", MEMBER_LIST, REQUIRED, .members = snapshot_results},
        {"maxSandboxes", MEMBER_INT, REQUIRED, "How many of your own you can have."},
        {0},
    },
    list_sandboxes,
    TOOL_READS_ONLY,
};

/* Of a sandbox that was handed over, a snapshot or a stop must not cost its owner anything. */
static int check_harmless(const json_t *view, const char *deed, struct error *err)
{
    const json_t *sandbox = json_object_get(view, "sandbox");
    if (!holdings_is_given(json_text_at(sandbox, "name")))
        return 0;
    if (!json_bool_at(sandbox, "persistent"))
        return fail_input(err, "only the user can %s this sandbox, which is not persistent", deed);
    if (json_object_get(sandbox, "keepLastSnapshots"))
        return fail_input(
            err, "only the user can %s this sandbox, since that evicts its older snapshots", deed);
    return 0;
}

static json_t *snapshot_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    auto_json *view = holdings_resume(call, name, err);
    if (!view || check_harmless(view, "snapshot", err) < 0 ||
        holdings_reserve(QUOTA_SNAPSHOTS, err) < 0)
        return NULL;
    auto_json *reply = client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/snapshot"),
                                   JSON("{sb}", "live", true), err);
    if (!reply) {
        holdings_unreserve(QUOTA_SNAPSHOTS);
        return NULL;
    }
    const char *id = json_text_at(json_object_get(reply, "snapshot"), "id");
    holdings_add_snapshot(id, name);
    return JSON("{ss ss}", "snapshotId", id, "sandbox", name);
}

const struct mcp_tool tool_snapshot_sandbox = {
    "snapshot_sandbox",
    "Snapshot a sandbox",
    "Saves a sandbox's files as they are now, while it runs on. Take one before a risky step: "
    "create_sandbox with the snapshotId gives a sandbox with those files again.",
    (const struct member[]){SANDBOX_ARGUMENT, {0}},
    snapshot_results,
    snapshot_sandbox,
    TOOL_NEEDS_SNAPSHOTS,
};

static json_t *delete_snapshot(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "snapshotId");
    auto_json *sandbox = holdings_find_snapshot(id, err);
    if (!sandbox)
        return NULL;
    /* It may be the one that the sandbox would be forked or resumed from. */
    if (holdings_is_given(json_string_value(sandbox))) {
        error_set(err, 403, "forbidden", "only the user can delete a snapshot of their sandbox");
        return NULL;
    }
    auto_json *reply = client_call(&call->client, "DELETE", SNAPSHOT_PATH(id), NULL, err);
    if (!reply && err->status != 404)
        return NULL;
    holdings_drop_snapshot(id);
    return JSON("{ss sO}", "snapshotId", id, "sandbox", sandbox);
}

const struct mcp_tool tool_delete_snapshot = {
    "delete_snapshot",
    "Delete a snapshot",
    "Deletes a snapshot of a sandbox that you made. Sandboxes that started from it are not "
    "affected.",
    (const struct member[]){{"snapshotId", MEMBER_TEXT, REQUIRED, .max = WORD_MAX}, {0}},
    snapshot_results,
    delete_snapshot,
    TOOL_NEEDS_SNAPSHOTS | TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};

static json_t *publish_port(struct tool_call *call, struct error *err)
{
    /* The API takes the whole list, so two calls at once would lose a port. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *name = call_text(call, "sandbox");
    int64_t port = call_int(call, "port", 0);
    auto_json *view = holdings_resume(call, name, err);
    if (!view)
        return NULL;
    struct pin pin = pin_of(json_object_get(view, "sandbox"));
    auto_json *routes = json_incref(json_object_get(view, "routes"));
    if (!routes_find_url(routes, port)) {
        HOLD(&lock);
        if (holdings_is_given(name))
            janitor_note_port(pin, port);
        json_decref(routes);
        routes = pinned_set_port(&call->client, pin, port, true, err);
    }
    if (!routes)
        return NULL;
    return JSON("{sI ss?}", "port", (json_int_t)port, "url", routes_find_url(routes, port));
}

const struct mcp_tool tool_publish_port = {
    "publish_port",
    "Publish a port",
    "Gives an HTTP server in a sandbox a URL that the user can open. Start the server with "
    "run_command and background; it may listen on localhost. Whoever has the URL can use the "
    "server. The URL does not work from inside a sandbox.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        {"port", MEMBER_INT, REQUIRED, "The port that the server listens on.", 1, UINT16_MAX},
        {0},
    },
    (const struct member[]){{"port", MEMBER_INT, REQUIRED}, {"url", MEMBER_TEXT, REQUIRED}, {0}},
    publish_port,
    TOOL_PUBLISHES | TOOL_IS_IDEMPOTENT,
};

static json_t *stop_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    auto_json *view = holdings_get(call, name, err);
    if (!view || check_harmless(view, "stop", err) < 0)
        return NULL;
    /* We delete none of a given sandbox's snapshots, so the one of this stop counts for good. */
    bool counts = holdings_is_given(name) && is_running(view);
    if (counts && holdings_reserve(QUOTA_SNAPSHOTS, err) < 0) {
        error_prefix(err, "stopping the user's sandbox takes a snapshot");
        return NULL;
    }
    auto_json *reply =
        client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/stop"), NULL, err);
    if (!reply && counts)
        holdings_unreserve(QUOTA_SNAPSHOTS);
    auto_json *after = reply ? holdings_get(call, name, err) : NULL;
    return after ? describe(after) : NULL;
}

const struct mcp_tool tool_stop_sandbox = {
    "stop_sandbox",
    "Stop a sandbox",
    "Ends all of a sandbox's processes and frees its memory. Its files are kept, and the next "
    "call that needs it resumes it.",
    (const struct member[]){SANDBOX_ARGUMENT, {0}},
    sandbox_results,
    stop_sandbox,
    TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};

static json_t *delete_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    if (holdings_is_given(name)) {
        error_set(err, 403, "forbidden",
                  "only the user can delete a sandbox that they handed over");
        return NULL;
    }
    auto_json *view = holdings_get(call, name, err);
    if (!view || pinned_delete(&call->client, pin_of(json_object_get(view, "sandbox")), err) < 0)
        return NULL;
    holdings_drop_sandbox(name);
    return JSON("{ss ss}", "sandbox", name, "status", "deleted");
}

const struct mcp_tool tool_delete_sandbox = {
    "delete_sandbox",
    "Delete a sandbox",
    "Deletes a sandbox that you made, with its files, snapshots and output, for good. Its forks "
    "are not affected. This makes room for another sandbox.",
    (const struct member[]){SANDBOX_ARGUMENT, {0}},
    (const struct member[]){
        {"sandbox", MEMBER_TEXT, REQUIRED}, {"status", MEMBER_TEXT, REQUIRED}, {0}},
    delete_sandbox,
    TOOL_MAKES_SANDBOX | TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};
