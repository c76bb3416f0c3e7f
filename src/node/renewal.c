#include "node/renewal.h"

#include <stdatomic.h>

#include "base/log.h"
#include "capacity/admission.h"
#include "cluster/identity.h"
#include "cluster/lease.h"
#include "cluster/roster.h"
#include "cluster/vigil.h"
#include "keeper/lease.h"
#include "node/membership.h"
#include "sandbox/sessions.h"

#define RETRY_MS 250
/* Each renewal reads all nodes' rows, so a larger cluster renews less often. */
#define PERIOD_MIN_MS 1000
#define PERIOD_MS_PER_NODE 10

static _Atomic int64_t comebacks;
static _Thread_local bool is_joining;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* held for each renewal */
static struct node self;
static int64_t joined_at;
static bool is_closed;

static int guard(struct db *db, void *context, struct error *err)
{
    const struct core *core = context;
    int holds = is_joining ? 1 : membership_holds(db, core->node_id, lease_term(), err);
    if (holds == 0)
        return fail(err, 503, "node_lost", "this node was found lost, and has yet to rejoin");
    return MIN(holds, 0);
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
    return lease_extend(core, asked_at, err) < 0 || roster_refresh(core, db, err) < 0 ? -1 : 1;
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
    lease_begin_term(self.term);
    joined_at = lease_clock_ms();
    int renewed = renew(core, err);
    return renewed == 0 ? fail_internal(err, "this node was found lost as it joined") : renewed;
}

/* Work that began in the old term may act on what it read then, so all of it must have ended. */
static int rejoin(struct core *core, struct error *err)
{
    lease_give_up();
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
    bool was_in_touch = lease_is_in_touch();
    int renewed = renew(core, &err);
    if (renewed == 0)
        renewed = rejoin(core, &err);
    if (renewed > 0 && !lease_is_in_touch()) {
        log_line("the lease is renewed again");
        comebacks++;
    }
    lease_set_in_touch(renewed > 0);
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
        lease_rest(&lock, began + (lease_is_in_touch() ? period_ms(core) : RETRY_MS));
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

int renewal_open(struct core *core, struct error *err)
{
    unlink(HOME_NODE_LEFT(&core->host.home));
    if (join(core, err) < 0)
        return -1;
    lease_set_in_touch(true);
    store_set_guard(core->store, guard, core);
    if (thread_start(keep_renewing, core, NULL) < 0)
        return fail_internal(err, "start a thread: %m");
    return 0;
}

int64_t renewal_comebacks(void)
{
    return comebacks;
}

void renewal_close(struct core *core)
{
    HOLD(&lock);
    is_closed = true;
    if (!lease_is_in_touch())
        return;
    /* So that the next daemon has a whole lease in which to start. */
    struct error err;
    if (renew(core, &err) > 0 && membership_leave(core, &err) > 0)
        file_replace(HOME_NODE_LEFT(&core->host.home), bytes_of_text(""), 0600);
}
