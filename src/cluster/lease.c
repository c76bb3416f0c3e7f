#include "cluster/lease.h"

#include "keeper/lease.h"

#define HOME_LEASE(home) PATH("%s/lease", (home)->state)

static _Atomic int64_t term, holds_until;
static _Atomic bool is_in_touch;
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;

int lease_check(const struct core *core, struct error *err)
{
    if (!in_cluster(core) || (is_in_touch && lease_left_ms() > 0))
        return 0;
    return fail(err, 503, "database_unavailable", "this node cannot renew its lease");
}

int64_t lease_left_ms(void)
{
    return MAX(0, holds_until - lease_clock_ms());
}

void lease_hasten(void)
{
    pthread_cond_signal(&wanted);
}

json_t *lease_for_keeper(const struct core *core)
{
    return JSON("{ss sI}", "path", HOME_LEASE(&core->host.home), "term", (json_int_t)term);
}

void lease_begin_term(int64_t new_term)
{
    term = new_term;
}

int64_t lease_term(void)
{
    return term;
}

int lease_extend(const struct core *core, int64_t asked_at, struct error *err)
{
    int64_t lease_ms = core->host.settings.node_lease_ms;
    /* The last quarter is for a killed machine to be gone. */
    struct lease_times times = {term, asked_at + lease_ms, asked_at + lease_ms * 7 / 4};
    if (lease_publish(HOME_LEASE(&core->host.home), times) < 0)
        return fail_internal(err, "write %s: %m", HOME_LEASE(&core->host.home));
    holds_until = times.stop_at;
    return 0;
}

void lease_give_up(void)
{
    is_in_touch = false;
    holds_until = 0;
}

void lease_set_in_touch(bool has_renewed)
{
    is_in_touch = has_renewed;
}

bool lease_is_in_touch(void)
{
    return is_in_touch;
}

void lease_rest(pthread_mutex_t *held, int64_t deadline)
{
    cond_wait_until(&wanted, held, deadline);
}
