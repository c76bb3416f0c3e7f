#include "sandbox/firewall_sync.h"

#include "base/log.h"
#include "base/text.h"
#include "core/holds.h"
#include "firewall/firewall.h"
#include "sandbox/remote.h"
#include "sandbox/sessions.h"

/* So that one slow keeper does not hold up the others. */
#define HELPERS_MAX 15

#define RUNNING                                                                                    \
    "WHERE id IN (SELECT sandbox_id FROM sessions WHERE stopped_at = 0 AND networked = 1)"

int firewall_send(const struct core *core, const char *session_id, json_t *network,
                  struct error *err)
{
    auto_json *reply =
        keeper_call(core, session_id, JSON("{ss sO}", "op", "network", "network", network), err);
    return reply ? 0 : -1;
}

static int fail_sync(struct error *err)
{
    struct error cause = *err;
    log_line("%s", cause.message);
    return fail(err, 502, FIREWALL_SYNC_ERROR, "the change is stored, but %s", cause.message);
}

static int stop_instead(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    bool stopped = session_stop(core, sandbox->session_id, STOP_PLAIN, &(struct error){0}) == 0;
    error_prefix(err, "%s did not take its network's rules, and %s", sandbox->name,
                 stopped ? "was stopped" : "was killed");
    return fail_sync(err);
}

/* Returns 1 with the session's node, if that is another. */
static int sync_if_here(struct core *core, const char *sandbox_id, char ret_owner[ID_SIZE],
                        struct error *err)
{
    /* A session with no network has nothing to apply, and its keeper may predate the operation. */
    static const char networked[] =
        "WHERE id = $1 AND EXISTS (SELECT 1 FROM sessions WHERE sessions.id = session_id"
        " AND stopped_at = 0 AND networked = 1)";
    HOLD_NAME(core, "firewall", sandbox_id);
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found = db_get(db, &sandbox_table, networked, DB_ARGS(DB_TEXT(sandbox_id)), &sandbox, err);
    db_release(&db);
    if (found <= 0)
        return found < 0 ? fail_sync(err) : 0;
    int elsewhere = remote_find_owner(core, sandbox.session_id, ret_owner, err);
    if (elsewhere != 0)
        return elsewhere < 0 ? fail_sync(err) : 1;
    auto_json *network = firewall_compose(core, &sandbox, err);
    /* The outage is no fault of the sandbox's, and sandbox/catch_up.h follows it. */
    if (!network && text_equal(err->code, DB_UNAVAILABLE))
        return fail_sync(err);
    if (network && firewall_send(core, sandbox.session_id, network, err) == 0)
        return 0;
    /* One that is ending may still have flows, so it is waited for. */
    if (session_await_if_ending(core, sandbox.session_id, err) == 0)
        return 0;
    return stop_instead(core, &sandbox, err);
}

/* Nothing is held during the call: if the sandbox has moved here meanwhile, it comes back. */
int firewall_sync(struct core *core, const char *sandbox_id, struct error *err)
{
    char owner[ID_SIZE];
    int elsewhere = sync_if_here(core, sandbox_id, owner, err);
    if (elsewhere <= 0)
        return elsewhere;
    if (remote_firewall_sync(core, owner, sandbox_id, err) == 0)
        return 0;
    return text_equal(err->code, FIREWALL_SYNC_ERROR) ? -1 : fail_sync(err);
}

struct round {
    struct core *core;
    const struct db_rows *sandboxes;
    const char *secret; /* NULL, or only its users are told */
    _Atomic size_t next;
    _Atomic int failures;
    struct error *first_failure;
};

static void *work(void *argument)
{
    struct round *round = argument;
    for (size_t i; (i = round->next++) < round->sandboxes->count;) {
        const struct sandbox *sandbox = db_rows_at(round->sandboxes, i);
        if (round->secret && !firewall_may_use(round->core, sandbox, round->secret))
            continue;
        struct error err;
        if (firewall_sync(round->core, sandbox->id, &err) < 0 && round->failures++ == 0)
            *round->first_failure = err;
    }
    return NULL;
}

int firewall_count_changes(const struct core *core, struct db *db, int64_t *ret, struct error *err)
{
    *ret = core->network_changes;
    return in_cluster(core)
               ? db_number(db, "SELECT network_changes FROM cluster", DB_NO_ARGS, ret, err)
               : 0;
}

/* As the writer, so that a session which is starting is either listed or sees the count move. */
static int list_running(struct core *core, const char *clauses, struct db_values args,
                        struct db_rows *into, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    core->network_changes++;
    if (!db || db_list(db, &sandbox_table, clauses, args, into, err) < 0 ||
        (in_cluster(core) && (db_run(db, "UPDATE cluster SET network_changes = network_changes + 1",
                                     DB_NO_ARGS, err) < 0 ||
                              db_commit(db, err) < 0)))
        return fail_sync(err);
    return 0;
}

static int sync_where(struct core *core, const char *clauses, struct db_values args,
                      const char *secret, struct error *err)
{
    auto_rows sandboxes = {0};
    if (list_running(core, clauses, args, &sandboxes, err) < 0)
        return -1;
    struct round round = {
        .core = core, .sandboxes = &sandboxes, .secret = secret, .first_failure = err};
    pthread_t helpers[HELPERS_MAX];
    size_t count = 0;
    while (count < HELPERS_MAX && count + 1 < sandboxes.count &&
           thread_start(work, &round, &helpers[count]) == 0)
        count++;
    work(&round);
    while (count > 0)
        pthread_join(helpers[--count], NULL);
    return round.failures > 0 ? -1 : 0;
}

int firewall_sync_secret(struct core *core, const char *project_id, const char *name,
                         struct error *err)
{
    return sync_where(core, RUNNING " AND project_id = $1", DB_ARGS(DB_TEXT(project_id)), name,
                      err);
}

int firewall_sync_network(struct core *core, const char *name, struct error *err)
{
    return sync_where(core, RUNNING " AND network_name = $1", DB_ARGS(DB_TEXT(name)), NULL, err);
}

int firewall_sync_here(struct core *core, struct error *err)
{
    static const char here[] = "WHERE id IN (SELECT sandbox_id FROM sessions WHERE stopped_at = 0"
                               " AND networked = 1 AND node_id = $1)";
    return sync_where(core, here, DB_ARGS(DB_TEXT(core->node_id)), NULL, err);
}
