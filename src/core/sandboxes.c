#include "core/sandboxes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "core/admission.h"
#include "core/ports.h"
#include "core/quotas.h"
#include "core/secrets.h"
#include "core/sessions.h"
#include "core/snapshots.h"
#include "core/tags.h"

#define DEFAULT_TIMEOUT_MS 300000
#define DEFAULT_POLICY "{\"mode\":\"allow-all\"}"
#define DEFAULT_LEAD_TIME_MS 60000

struct name_hold {
    struct name_hold *next;
    struct core *core;
    const char *project_id, *name;
};

static bool is_held(const struct core *core, const char *project_id, const char *name)
{
    for (const struct name_hold *it = core->held_names; it; it = it->next)
        if (text_equal(it->name, name) && text_equal(it->project_id, project_id))
            return true;
    return false;
}

static struct name_hold *name_acquire(struct core *core, const char *project_id, const char *name)
{
    struct name_hold *hold = NEW(struct name_hold);
    HOLD(&core->lock);
    while (is_held(core, project_id, name))
        pthread_cond_wait(&core->changed, &core->lock);
    *hold = (struct name_hold){core->held_names, core, project_id, name};
    return core->held_names = hold;
}

static void name_release(struct name_hold **hold)
{
    struct core *core = (*hold)->core;
    HOLD(&core->lock);
    struct name_hold **link = &core->held_names;
    while (*link != *hold)
        link = &(*link)->next;
    *link = (*hold)->next;
    free(*hold);
    pthread_cond_broadcast(&core->changed);
}

#define HOLD_NAME(core, project_id, name)                                                          \
    CLEANUP(name_release)                                                                          \
    __attribute__((unused)) struct name_hold *name_hold = name_acquire(core, project_id, name)

void sandbox_view_free(struct sandbox_view *view)
{
    sandbox_free(&view->sandbox);
    session_free(&view->session);
}

static int find(struct db *db, const char *project_id, const char *name, struct sandbox *ret,
                struct error *err)
{
    int found = db_get(db, &sandbox_table, "WHERE project_id = $1 AND name = $2",
                       DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), ret, err);
    return found == 0 ? fail_missing(err, "there is no sandbox named \"%.128s\"", name)
                      : MIN(found, 0);
}

int sandbox_get(struct core *core, const char *project_id, const char *name,
                struct sandbox_view *ret, struct error *err)
{
    /* One transaction, so that the two rows agree. */
    auto_db db = store_read(core->store);
    if (db_run(db, "BEGIN", DB_NO_ARGS, err) < 0 ||
        find(db, project_id, name, &ret->sandbox, err) < 0)
        return -1;
    int found = db_get_by_key(db, &session_table, ret->sandbox.session_id, &ret->session, err);
    if (found == 0)
        return fail_internal(err, "the store has lost the session of \"%s\"", name);
    return found < 0 ? -1 : db_commit(db, err);
}

static int apply(struct core *core, const struct sandbox_wish *wish, struct sandbox *sandbox,
                 struct error *err)
{
    int64_t longest = core->host.settings.max_timeout_ms;
    if (wish->timeout_ms > longest)
        return fail_input(err, "timeout can be at most %" PRId64 " ms (max-timeout)", longest);
    if (wish->timeout_ms)
        sandbox->timeout = wish->timeout_ms;
    if (wish->vcpus)
        sandbox->vcpus = wish->vcpus;
    if (wish->lead_time_ms)
        sandbox->lead_time = wish->lead_time_ms;
    if (wish->sets_persistent)
        sandbox->persistent = wish->persistent;
    if (wish->region)
        TEXT_COPY(sandbox->region, wish->region);
    if (wish->env)
        secrets_seal(core, sandbox->id, wish->env, &sandbox->sealed_env);
    if (wish->tags)
        row_set_json(&sandbox->tags, wish->tags);
    if (wish->ports)
        ports_assign(sandbox, wish->ports);
    if (wish->network_policy)
        row_set_json(&sandbox->network_policy, wish->network_policy);
    return 0;
}

static int apply_defaults(struct core *core, const struct project *project, struct sandbox *sandbox,
                          struct error *err)
{
    auto_json *image = core_image_config(core, core->default_image.digest, err);
    if (!image)
        return -1;
    sandbox->persistent = true;
    sandbox->vcpus = DEFAULT_VCPUS;
    sandbox->timeout = MIN(DEFAULT_TIMEOUT_MS, core->host.settings.max_timeout_ms);
    sandbox->lead_time = DEFAULT_LEAD_TIME_MS;
    sandbox->disk_bytes = core->host.settings.disk_size;
    TEXT_COPY(sandbox->image_name, core->default_image.name);
    TEXT_COPY(sandbox->image_digest, core->default_image.digest);
    TEXT_COPY(sandbox->region, *project->default_region ? project->default_region : DEFAULT_REGION);
    row_set(&sandbox->cwd, json_text_at(image, "cwd"));
    row_set(&sandbox->network_policy,
            *project->default_policy ? project->default_policy : DEFAULT_POLICY);
    row_set(&sandbox->tags, "");
    return 0;
}

int sandbox_create(struct core *core, const struct project *project,
                   const struct sandbox_wish *wish, struct sandbox_view *ret, struct error *err)
{
    const char *project_id = project->id;
    struct sandbox *sandbox = &ret->sandbox;
    *sandbox = (struct sandbox){.created_at = epoch_ms()};
    id_generate("sbx_", sandbox->id);
    TEXT_COPY(sandbox->project_id, project_id);
    if (wish->name)
        TEXT_COPY(sandbox->name, wish->name);
    else
        snprintf(sandbox->name, sizeof sandbox->name, "sandbox-%.12s", sandbox->id + 4);
    if (apply_defaults(core, project, sandbox, err) < 0 || apply(core, wish, sandbox, err) < 0 ||
        quota_check_storage(core, project, err) < 0)
        return -1;

    HOLD_NAME(core, project_id, sandbox->name);
    auto_view existing = {0};
    if (sandbox_get(core, project_id, sandbox->name, &existing, err) == 0)
        return fail_input(err, "a sandbox named \"%s\" already exists", sandbox->name);
    if (err->status != 404)
        return -1;
    return session_start(core, project, sandbox, true, &ret->session, err);
}

int sandbox_resume(struct core *core, const struct project *project, const char *name,
                   struct sandbox_view *ret, struct error *err)
{
    const char *project_id = project->id;
    HOLD_NAME(core, project_id, name);
    if (sandbox_get(core, project_id, name, ret, err) < 0)
        return -1;
    if (!ret->session.stopped_at) {
        int running = session_is_running(core, ret->session.id, err);
        if (running != 0)
            return MIN(running, 0);
        if (sandbox_get(core, project_id, name, ret, err) < 0)
            return -1;
    }
    if (!*ret->sandbox.snapshot_id)
        return fail(err, 410, "snapshot_not_found",
                    "\"%s\" has stopped, and has no snapshot to resume from", name);
    ret->resumed = true;
    return session_start(core, project, &ret->sandbox, false, &ret->session, err);
}

int sandbox_update(struct core *core, const char *project_id, const char *name,
                   const struct sandbox_wish *wish, struct sandbox *ret, struct error *err)
{
    HOLD_NAME(core, project_id, name);
    auto_db db = store_begin(core->store, err);
    if (!db || find(db, project_id, name, ret, err) < 0)
        return -1;
    auto_free char *ports_before = must(strdup(ret->ports));
    ret->updated_at = epoch_ms();
    if (apply(core, wish, ret, err) < 0 || db_update(db, &sandbox_table, ret, err) < 0 ||
        tags_index(db, ret, err) < 0 || ports_index(db, ret, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    ports_close_removed(core, ports_before, ret->ports);
    return 0;
}

static int remove_rows(struct core *core, const char *id, struct db_rows *sessions,
                       struct strings *layers, struct error *err)
{
    struct db_values sandbox = DB_ARGS(DB_TEXT(id));
    auto_db db = store_begin(core->store, err);
    if (!db || db_list(db, &session_table, "WHERE sandbox_id = $1", sandbox, sessions, err) < 0 ||
        db_run(db, "DELETE FROM sessions WHERE sandbox_id = $1", sandbox, err) < 0 ||
        db_run(db, "DELETE FROM sandboxes WHERE id = $1", sandbox, err) < 0 ||
        tags_forget(db, id, err) < 0 || ports_forget(db, id, err) < 0 ||
        snapshots_remove_of(db, id, layers, err) < 0)
        return -1;
    return db_commit(db, err);
}

int sandbox_delete(struct core *core, const char *project_id, const char *name,
                   struct sandbox_view *ret, struct error *err)
{
    HOLD_NAME(core, project_id, name);
    if (sandbox_get(core, project_id, name, ret, err) < 0)
        return -1;
    if (!ret->session.stopped_at && (session_stop(core, ret->session.id, true, err) < 0 ||
                                     sandbox_get(core, project_id, name, ret, err) < 0))
        return -1;

    auto_rows sessions = {0};
    auto_strings layers = {0};
    admission_drop_ballast_if_full(core);
    if (remove_rows(core, ret->sandbox.id, &sessions, &layers, err) < 0)
        return -1;
    ports_close_removed(core, ret->sandbox.ports, "");
    /* Rows go first: after a crash here, the next daemon removes what they no longer name. */
    const struct home *home = &core->host.home;
    for (size_t i = 0; i < sessions.count; i++)
        dir_remove(HOME_SESSION(home, ((struct session *)db_rows_at(&sessions, i))->id));
    for (size_t i = 0; i < layers.count; i++)
        unlink(HOME_LAYER(home, layers.items[i]));
    return 0;
}
