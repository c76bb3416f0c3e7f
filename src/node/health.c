#include "node/health.h"

#include "base/log.h"
#include "cluster/lease.h"

#define FRESH_MS 1000
#define PATIENCE_MS 3000
/* A balancer has other nodes to go to. */
#define CLUSTER_PATIENCE_MS 1500

/* A probe has a thread of its own, since a store that hangs must not hang the answer. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool is_probing, is_failing;
    int64_t due_at; /* the probe's deadline while it runs, and otherwise the next one's time */
} health = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* The lease shows that it can be written, and the writers' turn is the whole cluster's. */
static int try_database(struct core *core, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, "SELECT 1 FROM projects LIMIT 1", DB_NO_ARGS, err);
}

static int try_store(struct core *core, struct error *err)
{
    /* SQLite would go on with a file that has been deleted, and all would be lost at its exit. */
    const char *path = PATH("%s/sandlot.db", core->host.home.state);
    if (access(path, R_OK | W_OK) < 0)
        return fail_internal(err, "%s: %m", path);
    auto_db db = store_begin(core->store, err);
    return db ? MIN(db_run(db, "SELECT 1 FROM projects LIMIT 1", DB_NO_ARGS, err), 0) : -1;
}

static void *probe(void *core)
{
    struct error err;
    bool failed = (in_cluster(core) ? try_database : try_store)(core, &err) < 0;
    HOLD(&health.lock);
    if (failed && !health.is_failing)
        log_line("the health check fails: %s", err.message);
    health.is_failing = failed;
    health.is_probing = false;
    health.due_at = deadline_in(FRESH_MS);
    pthread_cond_broadcast(&health.ended);
    return NULL;
}

static bool is_closing(struct core *core)
{
    HOLD(&core->lock);
    return core->closing;
}

int health_check(struct core *core, struct error *err)
{
    if (is_closing(core))
        return fail(err, 503, "unavailable", "the daemon is shutting down");
    if (in_cluster(core) && lease_check(core, &(struct error){0}) < 0)
        return fail(err, 503, "unavailable", "the node has no lease; the daemon's log says why");
    HOLD(&health.lock);
    if (!health.is_probing && monotonic_ms() >= health.due_at) {
        if (thread_start(probe, core, NULL) < 0)
            return fail(err, 503, "unavailable", "the host has no thread to spare");
        health.is_probing = true;
        health.due_at = deadline_in(in_cluster(core) ? CLUSTER_PATIENCE_MS : PATIENCE_MS);
    }
    while (health.is_probing && cond_wait_until(&health.ended, &health.lock, health.due_at))
        continue;
    if (health.is_probing)
        return fail(err, 503, "unavailable", "the store does not answer");
    if (health.is_failing)
        return fail(err, 503, "unavailable", "the store fails; the daemon's log says why");
    return 0;
}
