#include "broker/upstreams.h"

static struct upstream *take_at(struct upstreams *upstreams, size_t index)
{
    struct upstream *upstream = upstreams->items[index];
    upstreams->items[index] = upstreams->items[--upstreams->count];
    return upstream;
}

void upstreams_close(struct upstreams *upstreams, bool may_send)
{
    while (upstreams->count > 0) {
        struct upstream *upstream = take_at(upstreams, 0);
        if (!may_send || !spares_put(upstreams->spares, upstream))
            upstream_close(upstream, may_send);
    }
}

/* Those that wait for the same place would each meet the same failure, as slowly. */
static void fail_waiting(struct upstreams *upstreams, const char *forward_url, const char *problem)
{
    struct exchange *next = TAILQ_FIRST(&upstreams->exchanges->waiting);
    for (struct exchange *exchange; (exchange = next);) {
        next = TAILQ_NEXT(exchange, queue);
        if (exchange_forward_url(exchange) == forward_url)
            exchange_fail(exchange, problem);
    }
}

static bool make_room(struct upstreams *upstreams)
{
    for (size_t i = 0; i < upstreams->count && upstreams->count == UPSTREAMS_MAX; i++)
        if (upstream_is_idle(upstreams->items[i]))
            upstream_close(take_at(upstreams, i), true);
    return upstreams->count < UPSTREAMS_MAX;
}

static void learn_version(struct upstreams *upstreams, const struct upstream *upstream)
{
    if (upstream->offered_h2)
        upstreams->offer_h2 = conduit_speaks_h2(&upstream->conduit);
}

/* Returns whether there was a spare, which is kept if it is still good. */
static bool inherit(struct upstreams *upstreams, const char *forward_url, bool offer_h2)
{
    struct upstream *spare = spares_take(upstreams->spares, forward_url, offer_h2);
    if (!spare)
        return false;
    conduit_wake(&spare->conduit, POLLIN);
    while (spare->back->state == BACK_OPEN && spare->back->pump(spare->back))
        continue;
    if (spare->back->state == BACK_OPEN && monotonic_ms() < spare->deadline) {
        learn_version(upstreams, spare);
        upstreams->items[upstreams->count++] = spare;
    } else {
        upstream_close(spare, true);
    }
    return true;
}

/* Returns whether anything changed. */
static bool place(struct upstreams *upstreams, struct exchange *exchange)
{
    const char *forward_url = exchange_forward_url(exchange);
    bool may_get_room = false, is_reachable = false;
    for (size_t i = 0; i < upstreams->count; i++) {
        struct upstream *upstream = upstreams->items[i];
        struct back *back = upstream->back;
        if (!upstream_leads_to(upstream, forward_url))
            continue;
        if (back && back->has_room(back)) {
            exchange_carry(exchange);
            back->carry(back, exchange);
            upstream->deadline = NO_DEADLINE;
            return true;
        }
        may_get_room |= !back && upstream->offered_h2;
        is_reachable = true;
    }
    if (may_get_room || !make_room(upstreams))
        return false;
    bool offer_h2 = upstreams->offer_h2 && !forward_url;
    if (inherit(upstreams, forward_url, offer_h2))
        return true;
    /* A dial holds up the whole thread, so the other streams get a turn between two. */
    if (upstreams->has_dialled)
        return false;
    upstreams->has_dialled = true;

    struct error err;
    struct upstream *dialled = upstream_dial(upstreams->tls, exchange, offer_h2, &err);
    if (dialled)
        upstreams->items[upstreams->count++] = dialled;
    else if (is_reachable)
        exchange_fail(exchange, err.message);
    else
        fail_waiting(upstreams, forward_url, err.message);
    return true;
}

static int shake_hands(struct upstreams *upstreams, struct upstream *upstream)
{
    struct error err;
    int done = upstream_shake_hands(upstream, &err);
    if (done > 0)
        learn_version(upstreams, upstream);
    else if (done < 0 && upstream->offered_h2)
        fail_waiting(upstreams, NULL, err.message);
    return done;
}

/* Returns whether anything changed, or -1 if its time is over. */
static int pump_one(struct upstreams *upstreams, struct upstream *upstream)
{
    struct back *back = upstream->back;
    if (!back)
        return shake_hands(upstreams, upstream);
    bool moved = back->pump(back);
    return back->state == BACK_OPEN ? moved : -1;
}

bool upstreams_pump(struct upstreams *upstreams)
{
    bool moved = false;
    for (size_t i = upstreams->count; i-- > 0;) {
        int outcome = pump_one(upstreams, upstreams->items[i]);
        if (outcome < 0)
            upstream_close(take_at(upstreams, i), true);
        moved |= outcome != 0;
    }
    /* Placing one may fail others, so the queue is then read anew. */
    for (struct exchange *it = TAILQ_FIRST(&upstreams->exchanges->waiting); it;) {
        bool placed = place(upstreams, it);
        it = placed ? TAILQ_FIRST(&upstreams->exchanges->waiting) : TAILQ_NEXT(it, queue);
        moved |= placed;
    }
    return moved;
}

bool upstreams_flush(struct upstreams *upstreams)
{
    bool moved = false;
    for (size_t i = 0; i < upstreams->count; i++)
        moved |= conduit_flush(&upstreams->items[i]->conduit);
    return moved;
}

int64_t upstreams_watch(struct upstreams *upstreams, struct pollfd *fds)
{
    bool dial_is_due = upstreams->has_dialled && !TAILQ_EMPTY(&upstreams->exchanges->waiting);
    int64_t deadline = dial_is_due ? 0 : NO_DEADLINE;
    for (size_t i = 0; i < upstreams->count; i++) {
        struct upstream *upstream = upstreams->items[i];
        upstream_note_idleness(upstream);
        deadline = MIN(deadline, upstream->deadline);
        /* While the guest is behind, even a reset waits its turn after what came before it. */
        short events = conduit_events(&upstream->conduit);
        fds[i] = (struct pollfd){.fd = events ? upstream->conduit.fd : -1, .events = events};
    }
    return deadline;
}

void upstreams_wake(struct upstreams *upstreams, const struct pollfd *fds)
{
    int64_t now = monotonic_ms();
    upstreams->has_dialled = false;
    for (size_t i = upstreams->count; i-- > 0;) {
        struct upstream *upstream = upstreams->items[i];
        conduit_wake(&upstream->conduit, fds[i].revents);
        if (upstream_is_idle(upstream) && now >= upstream->deadline)
            upstream_close(take_at(upstreams, i), true);
    }
}

void upstreams_rest(struct upstreams *upstreams)
{
    spares_leave(&upstreams->spares, true);
    for (size_t i = 0; i < upstreams->count; i++)
        conduit_rest(&upstreams->items[i]->conduit);
}
