#include "mcp/holdings.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/thread.h"
#include "mcp/janitor.h"

/* Beyond this, the oldest is forgotten. */
#define COMMANDS_MAX 10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *sandboxes; /* {createdAt, isGiven?, and what is remembered} by name */
static json_t *snapshots; /* {snapshotId, sandbox} by id */
static json_t *commands;  /* {sandbox, path} by id */
static struct {
    int64_t used, limit;
} quotas[2];

void holdings_open(const struct grant *grant)
{
    sandboxes = json_object();
    snapshots = json_object();
    commands = json_object();
    quotas[QUOTA_SANDBOXES].limit = grant->max_sandboxes;
    quotas[QUOTA_SNAPSHOTS].limit = grant->max_snapshots;
    for (size_t i = 0; i < json_array_size(grant->given); i++) {
        struct pin pin = pin_of(json_array_get(grant->given, i));
        json_object_set_new(
            sandboxes, pin.name,
            JSON("{sI sb}", "createdAt", (json_int_t)pin.created_at, "isGiven", true));
    }
}

int holdings_reserve(enum quota quota, struct error *err)
{
    static const char *const words[][2] = {{"sandboxes", "delete_sandbox"},
                                           {"snapshots", "delete_snapshot"}};
    HOLD(&lock);
    if (quotas[quota].used >= quotas[quota].limit)
        return fail_input(err, "the user's limit on %s is %" PRId64 "; %s makes room",
                          words[quota][0], quotas[quota].limit, words[quota][1]);
    quotas[quota].used++;
    return 0;
}

void holdings_unreserve(enum quota quota)
{
    HOLD(&lock);
    quotas[quota].used--;
}

void holdings_add_sandbox(struct pin pin)
{
    HOLD(&lock);
    json_object_set_new(sandboxes, pin.name, JSON("{sI}", "createdAt", (json_int_t)pin.created_at));
}

void holdings_add_snapshot(const char *id, const char *sandbox)
{
    HOLD(&lock);
    json_object_set_new(snapshots, id, JSON("{ss ss}", "snapshotId", id, "sandbox", sandbox));
}

static int64_t drop_those_of(json_t *table, const char *sandbox)
{
    size_t before = json_object_size(table);
    const char *id;
    json_t *entry;
    void *next;
    json_object_foreach_safe (table, next, id, entry)
        if (text_equal(json_text_at(entry, "sandbox"), sandbox))
            json_object_del(table, id);
    return (int64_t)(before - json_object_size(table));
}

void holdings_drop_sandbox(const char *name)
{
    janitor_forget(name);
    HOLD(&lock);
    const json_t *sandbox = json_object_get(sandboxes, name);
    if (sandbox && !json_bool_at(sandbox, "isGiven"))
        quotas[QUOTA_SANDBOXES].used--;
    quotas[QUOTA_SNAPSHOTS].used -= drop_those_of(snapshots, name);
    drop_those_of(commands, name);
    json_object_del(sandboxes, name);
}

void holdings_drop_snapshot(const char *id)
{
    HOLD(&lock);
    if (json_object_del(snapshots, id) == 0)
        quotas[QUOTA_SNAPSHOTS].used--;
}

json_t *holdings_recall(const char *sandbox, const char *key)
{
    HOLD(&lock);
    return json_incref(json_object_get(json_object_get(sandboxes, sandbox), key));
}

json_t *holdings_remember(const char *sandbox, const char *key, const char *text)
{
    HOLD(&lock);
    json_t *entry = json_object_get(sandboxes, sandbox);
    json_t *before = json_incref(json_object_get(entry, key));
    json_put_text(entry, key, text);
    return before;
}

bool holdings_is_given(const char *name)
{
    auto_json *is_given = holdings_recall(name, "isGiven");
    return json_is_true(is_given);
}

int holdings_check_harmless(const json_t *view, const char *deed, struct error *err)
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

static json_t *reach(struct tool_call *call, const char *name, bool resumes, struct error *err)
{
    auto_json *created_at = holdings_recall(name, "createdAt");
    if (created_at) {
        struct pin pin = {name, json_integer_value(created_at)};
        json_t *view = (resumes ? pinned_resume : pinned_get)(&call->client, pin, err);
        if (view || err->status != 404)
            return view;
        /* A resume can miss other things than the sandbox. */
        struct error of_look;
        auto_json *look = pinned_get(&call->client, pin, &of_look);
        if (look || of_look.status != 404)
            return NULL;
        holdings_drop_sandbox(name);
    }
    error_set(err, 404, "not_found", "you have no sandbox named \"%s\"; see list_sandboxes", name);
    return NULL;
}

json_t *holdings_get(struct tool_call *call, const char *name, struct error *err)
{
    return reach(call, name, false, err);
}

/* Every stop leaves a snapshot, so stopping and resuming would otherwise pile them up. */
static void prune(struct tool_call *call, const char *name, const json_t *view)
{
    const char *source = json_text_at(json_object_get(view, "session"), "sourceSnapshotId");
    auto_json *earlier = holdings_remember(name, "resumedFrom", source);
    if (!earlier || text_equal(json_string_value(earlier), source))
        return;
    struct error ignored;
    const char *path = SNAPSHOT_PATH(json_string_value(earlier));
    auto_json *reply = client_call(&call->client, "GET", path, NULL, &ignored);
    const json_t *snapshot = json_object_get(reply, "snapshot");
    if (text_equal(json_text_at(snapshot, "creationMethod"), "automatic") &&
        text_equal(json_text_at(snapshot, "sourceSandboxName"), name))
        json_decref(client_call(&call->client, "DELETE", path, NULL, &ignored));
}

json_t *holdings_resume(struct tool_call *call, const char *name, struct error *err)
{
    json_t *view;
    /* The server has waited for the image before it says so. */
    while (!(view = reach(call, name, true, err)) && text_equal(err->code, "image_not_ready") &&
           call_check(call, err) == 0)
        sleep_ms(200);
    if (json_bool_at(view, "resumed") && !holdings_is_given(name))
        prune(call, name, view);
    return view;
}

json_t *holdings_sandboxes(void)
{
    json_t *names = json_array();
    HOLD(&lock);
    for (void *it = json_object_iter(sandboxes); it; it = json_object_iter_next(sandboxes, it))
        json_array_append_new(names, json_string(json_object_iter_key(it)));
    return names;
}

json_t *holdings_snapshots(void)
{
    json_t *list = json_array();
    HOLD(&lock);
    for (void *it = json_object_iter(snapshots); it; it = json_object_iter_next(snapshots, it))
        json_array_append_new(list, json_deep_copy(json_object_iter_value(it)));
    return list;
}

json_t *holdings_find_snapshot(const char *id, struct error *err)
{
    HOLD(&lock);
    json_t *sandbox = json_object_get(json_object_get(snapshots, id), "sandbox");
    if (!sandbox)
        error_set(err, 404, "not_found", "you have no snapshot \"%s\"; see list_sandboxes", id);
    return json_incref(sandbox);
}

void holdings_add_command(const char *id, const char *sandbox, const char *path)
{
    HOLD(&lock);
    if (json_object_size(commands) >= COMMANDS_MAX)
        json_object_del(commands, json_object_iter_key(json_object_iter(commands)));
    json_object_set_new(commands, id, JSON("{ss ss}", "sandbox", sandbox, "path", path));
}

int holdings_find_command(const char *id, char ret_path[PATH_MAX], struct error *err)
{
    HOLD(&lock);
    text_copy(ret_path, PATH_MAX, json_text_at(json_object_get(commands, id), "path"));
    return *ret_path ? 0 : fail_missing(err, "you have no command \"%s\"", id);
}
