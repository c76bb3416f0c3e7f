#include "core/cluster/lease.h"

#include <stdatomic.h>

#include "base/log.h"
#include "core/admission.h"
#include "core/cluster/identity.h"
#include "core/cluster/membership.h"
#include "core/cluster/roster.h"
#include "core/cluster/vigil.h"
#include "core/sessions.h"
#include "keeper/lease.h"

#define RETRY_MS 250
/* Each renewal reads all nodes' rows, so a larger cluster renews less often. */
#define PERIOD_MIN_MS 1000
#define PERIOD_MS_PER_NODE 10

#define HOME_LEASE(home) PATH("%s/lease", (home)->state)

static _Atomic int64_t term, holds_until;
static _Atomic bool is_in_touch;
static _Atomic int64_t comebacks;
static _Thread_local bool is_joining;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held for each renewal */
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static struct node self;
static int64_t joined_at;
static bool is_closed;

static int guard(struct db *db, void *context, struct error *err)
{
    const struct core *core = context;
    int holds = is_joining ? 1 : membership_holds(db, core->node_id, term, err);
    if (holds == 0)
        return fail(err, 503, "node_lost", "this node was found lost, and has yet to rejoin");
    return MIN(holds, 0);
}

static int publish(const struct core *core, int64_t asked_at, struct error *err)
{
    int64_t lease_ms = core->host.settings.node_lease_ms;
    /* The last quarter is for a killed machine to be gone. */
    struct lease_times times = {term, asked_at + lease_ms, asked_at + lease_ms * 7 / 4};
    if (lease_publish(HOME_LEASE(&core->host.home), times) < 0)
        return fail_internal(err, "write %s: %m", HOME_LEASE(&core->host.home));
    holds_until = times.stop_at;
    return 0;
}

/* Returns 0 if the node's term has ended. */
static int renew(struct core *core, struct error *err)
{
    /* By now no keeper has the longer lease of an earlier daemon. */
    if (lease_clock_ms() - joined_at > 2 * self.lease_ms)
        self.lease_ms = core->host.settings.node_lease_ms;
    admission_describe(core, &self);
    int64_t asked_at = lease_clock_ms();
    auto_db db = store_reserved(core->store);
    int renewed = membership_renew(db, &self, err);
    if (renewed <= 0)
        return renewed;
    return publish(core, asked_at, err) < 0 || roster_refresh(core, db, err) < 0 ? -1 : 1;
}

static int join(struct core *core, struct error *err)
{
    struct node joined;
    is_joining = true;
    int result = membership_join(core, &joined, err);
    is_joining = false;
    if (result < 0)
        return -1;
    self = joined;
    term = self.term;
    joined_at = lease_clock_ms();
    int renewed = renew(core, err);
    return renewed == 0 ? fail_internal(err, "this node was found lost as it joined") : renewed;
}

/* Work that began in the old term may act on what it read then, so all of it must have ended. */
static int rejoin(struct core *core, struct error *err)
{
    is_in_touch = false;
    holds_until = 0;
    sessions_kill_all(core);
    pthread_mutex_lock(&core->lock);
    bool is_busy = core->live || core->held_names || core->starting > 0;
    pthread_mutex_unlock(&core->lock);
    if (is_busy)
        return fail_internal(err, "this node was found lost, and is ending its work");
    if (join(core, err) < 0)
        return -1;
    log_line("this node was found lost, and has joined again");
    return 1;
}

static int64_t period_ms(const struct core *core)
{
    int64_t wanted_ms = MAX(PERIOD_MIN_MS, PERIOD_MS_PER_NODE * (int64_t)roster_count(core));
    return MIN(wanted_ms, core->host.settings.node_lease_ms / 4);
}

static void renew_once(struct core *core)
{
    struct error err;
    bool was_in_touch = is_in_touch;
    int renewed = renew(core, &err);
    if (renewed == 0)
        renewed = rejoin(core, &err);
    if (renewed > 0 && !is_in_touch) {
        log_line("the lease is renewed again");
        comebacks++;
    }
    is_in_touch = renewed > 0;
    if (renewed > 0) {
        vigil_observe(core, 2 * period_ms(core));
        return;
    }
    vigil_reset();
    if (was_in_touch)
        log_line("cannot renew the lease, without which sandboxes stop: %s", err.message);
}

static void *keep_renewing(void *core)
{
    HOLD(&lock);
    for (int64_t began = monotonic_ms();;) {
        cond_wait_until(&wanted, &lock, began + (is_in_touch ? period_ms(core) : RETRY_MS));
        if (is_closed)
            return NULL;
        began = monotonic_ms();
        renew_once(core);
        /* After a slow try, others must get the lock all the same. */
        pthread_mutex_unlock(&lock);
        sleep_ms(1);
        pthread_mutex_lock(&lock);
    }
}

int lease_open(struct core *core, struct error *err)
{
    unlink(HOME_NODE_LEFT(&core->host.home));
    if (join(core, err) < 0)
        return -1;
    is_in_touch = true;
    store_set_guard(core->store, guard, core);
    if (thread_start(keep_renewing, core, NULL) < 0)
        return fail_internal(err, "start a thread: %m");
    return 0;
}

int64_t lease_left_ms(void)
{
    return MAX(0, holds_until - lease_clock_ms());
}

int lease_check(const struct core *core, struct error *err)
{
    if (!in_cluster(core) || (is_in_touch && lease_left_ms() > 0))
        return 0;
    return fail(err, 503, "database_unavailable", "this node cannot renew its lease");
}

int64_t lease_comebacks(void)
{
    return comebacks;
}

void lease_hasten(void)
{
    pthread_cond_signal(&wanted);
}

json_t *lease_for_keeper(const struct core *core)
{
    return JSON("{ss sI}", "path", HOME_LEASE(&core->host.home), "term", (json_int_t)term);
}

void lease_close(struct core *core)
{
    HOLD(&lock);
    is_closed = true;
    if (!is_in_touch)
        return;
    /* So that the next daemon has a whole lease in which to start. */
    struct error err;
    if (renew(core, &err) > 0 && membership_leave(core, &err) > 0)
        file_replace(HOME_NODE_LEFT(&core->host.home), bytes_of_text(""), 0600);
}
