#include "sandbox/forks.h"

#include "base/log.h"
#include "base/text.h"
#include "core/secrets.h"
#include "firewall/policies.h"
#include "sandbox/capture.h"
#include "sandbox/sessions.h"
#include "storage/snapshots.h"

/* How often the source may move on to a new snapshot and drop the one that the fork had picked. */
#define TRIES_MAX 3

static json_t *port_numbers(const struct sandbox *source)
{
    json_t *numbers = json_array();
    auto_json *ports = row_json(source->ports);
    for (void *it = json_object_iter(ports); it; it = json_object_iter_next(ports, it))
        json_array_append_new(numbers, json_integer(strtol(json_object_iter_key(it), NULL, 10)));
    return numbers;
}

static json_t *regions_other_than(const struct sandbox *source, const char *region)
{
    json_t *regions = row_json(source->failover_regions);
    for (size_t i = json_array_size(regions); region && i-- > 0;)
        if (text_equal(json_string_value(json_array_get(regions, i)), region))
            json_array_remove(regions, i);
    return regions;
}

/* Takes `value`, which `keep` then owns. */
static void inherit_json(const json_t **member, json_t *value, json_t *keep)
{
    json_array_append_new(keep, value);
    if (!*member)
        *member = value;
}

/*
 * The source's config becomes part of the wish, as if the caller had sent it. So its secrets are
 * sealed anew, its ports get new names, and what it was granted is checked again.
 */
static int inherit(struct core *core, const struct sandbox *source, struct sandbox_wish *wish,
                   json_t *keep, struct error *err)
{
    auto_json *env = secrets_open(core, source->id, source->sealed_env, err);
    json_t *policy =
        env ? policies_load(core, source->id, source->network_policy, source->sealed_policy, err)
            : NULL;
    if (!policy)
        return -1;
    inherit_json(&wish->network_policy, policy, keep);
    inherit_json(&wish->env, TAKE(env), keep);
    inherit_json(&wish->tags, row_json(source->tags), keep);
    inherit_json(&wish->secrets, row_json(source->secrets), keep);
    inherit_json(&wish->ports, port_numbers(source), keep);
    inherit_json(&wish->failover_regions, regions_other_than(source, wish->region), keep);
    if (!wish->network_name)
        wish->network_name = source->network_name;
    wish->model = source;
    return 0;
}

static int read_source(struct core *core, const char *project_id, const char *name,
                       struct sandbox_view *ret, struct error *err)
{
    if (sandbox_get(core, project_id, name, ret, err) < 0)
        return -1;
    if (ret->sandbox.awaits_source)
        return fail(err, 409, "conflict", "\"%s\" is still being created", name);
    if (ret->session.stopped_at)
        return 0;
    /* One that is stopping is about to have a newer snapshot. */
    int running = session_is_running(core, ret->session.id, err);
    return running != 0 ? MIN(running, 0) : sandbox_get(core, project_id, name, ret, err);
}

/* Nobody asked for the snapshot of a live fork, so it may go when the fork does. */
static int give_to_fork(struct core *core, const char *snapshot_id, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    if (!db || db_run(db, "UPDATE snapshots SET is_orphan = 1 WHERE id = $1",
                      DB_ARGS(DB_TEXT(snapshot_id)), err) < 0)
        return -1;
    return db_commit(db, err);
}

static int fork_live(struct core *core, const struct project *project, struct session *session,
                     struct sandbox_wish *wish, struct sandbox_view *ret, struct error *err)
{
    struct live_capture capture = {.expiration = EXPIRATION_UNSET, .is_for_fork = true};
    auto_snapshot snapshot = {0};
    if (capture_live(core, session, &capture, &snapshot, err) < 0)
        return -1;
    wish->snapshot_id = snapshot.id;
    int result = sandbox_create(core, project, wish, ret, err);
    wish->snapshot_id = NULL;
    struct error cause;
    if (result == 0 ? give_to_fork(core, snapshot.id, &cause) < 0
                    : snapshot_delete(core, snapshot.id, &snapshot, &cause) < 0)
        log_line("the snapshot %s of a fork stays until it expires: %s", snapshot.id,
                 cause.message);
    return result;
}

static int fork_once(struct core *core, const struct project *project, struct sandbox_view *source,
                     struct sandbox_wish wish, bool live, struct sandbox_view *ret,
                     struct error *err)
{
    auto_json *keep = json_array();
    if (inherit(core, &source->sandbox, &wish, keep, err) < 0)
        return -1;
    if (live && !source->session.stopped_at)
        return fork_live(core, project, &source->session, &wish, ret, err);
    if (*source->sandbox.snapshot_id)
        wish.snapshot_id = source->sandbox.snapshot_id;
    if (sandbox_create(core, project, &wish, ret, err) == 0)
        return 0;
    if (wish.snapshot_id && source->sandbox.snapshot_gone && err->status == 404)
        return fail(err, 410, "snapshot_not_found", "the snapshot %s is gone", wish.snapshot_id);
    return -1;
}

int sandbox_fork(struct core *core, const struct project *project, const char *source_name,
                 const struct sandbox_wish *wish, bool live, struct sandbox_view *ret,
                 struct error *err)
{
    if (live && (wish->image || wish->runtime))
        return fail_input(err, "a live fork has its source's image, and cannot name another");
    struct sandbox_wish timed = *wish;
    timed.began_ns = clock_ns(CLOCK_MONOTONIC);
    for (int tries = 1;; tries++) {
        auto_view source = {0};
        if (read_source(core, project->id, source_name, &source, err) < 0)
            return -1;
        if (fork_once(core, project, &source, timed, live, ret, err) == 0)
            return 0;
        if ((err->status != 410 && err->status != 422) || tries == TRIES_MAX)
            return -1;
        sandbox_view_free(ret);
    }
}
