/* Tools that make, branch and end sandboxes. */
#include <ctype.h>

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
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
    /* The server names fields that no tool has, which a model would try to correct. */
    else if (err->status == 400 && !text_equal(err->code, "image_not_ready"))
        error_prefix(err, "it cannot start with the flags that the user gave `sandlot mcp`");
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

static json_t *stop_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    auto_json *view = holdings_get(call, name, err);
    if (!view || holdings_check_harmless(view, "stop", err) < 0)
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
