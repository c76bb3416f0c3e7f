#include "broker/upstreams.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/back.h"
#include "http/request.h"
#include "http/tcp.h"

#define HANDSHAKE_MS 30000

struct upstream {
    const char *forward_url; /* NULL for the origin */
    struct upstream_peer peer;
    struct conduit conduit;
    bool offered_h2;
    struct exchange *first; /* which it was dialled for, until the handshake is done */
    struct back *back;      /* from then on, so nothing is written to a peer that is not verified */
    int64_t deadline;       /* of the handshake, or of being idle */
};

static bool is_idle(const struct upstream *upstream)
{
    return upstream->back && upstream->back->load == 0;
}

static bool leads_to(const struct upstream *upstream, const char *forward_url)
{
    return upstream->forward_url && forward_url ? text_equal(upstream->forward_url, forward_url)
                                                : upstream->forward_url == forward_url;
}

static void remove_at(struct upstreams *upstreams, size_t index, bool may_send)
{
    struct upstream *upstream = upstreams->items[index];
    upstreams->items[index] = upstreams->items[--upstreams->count];
    struct conduit *conduit = &upstream->conduit;
    if (may_send && is_idle(upstream) && upstream->back->state != BACK_BROKEN) {
        conduit_finish(conduit);
        conduit_flush(conduit);
        tcp_close_gently(&conduit->fd);
    }
    if (upstream->first)
        exchange_release(upstream->first);
    if (upstream->back)
        upstream->back->free(upstream->back);
    fd_drop(&conduit->fd);
    conduit_free(conduit);
    free(upstream);
}

void upstreams_close(struct upstreams *upstreams, bool may_send)
{
    while (upstreams->count > 0)
        remove_at(upstreams, 0, may_send);
}

static int name_peer(const struct broker_flow *flow, const char *forward_url,
                     struct upstream_peer *ret, struct error *err)
{
    struct url url;
    if (forward_url && url_parse(forward_url, &url, err) < 0)
        return -1;
    TEXT_COPY(ret->host, forward_url ? url.host : flow->name);
    if (forward_url)
        TEXT_COPY(ret->address, url.address);
    else
        snprintf(ret->address, sizeof(ret->address), "%s:%u", flow->name, flow->port);
    return 0;
}

static int dial(struct upstreams *upstreams, struct exchange *exchange, struct error *err)
{
    const struct broker_flow *flow = upstreams->exchanges->flow;
    auto_free struct upstream *upstream = NEW(struct upstream);
    upstream->forward_url = exchange_forward_url(exchange);
    upstream->offered_h2 = upstreams->offer_h2 && !upstream->forward_url;
    if (name_peer(flow, upstream->forward_url, &upstream->peer, err) < 0)
        return -1;
    auto_fd fd = flow->host->dial(flow->flow, upstream->forward_url, err);
    if (fd < 0)
        return fail_context(err, "cannot reach %s", upstream->peer.address);
    SSL *tls = upstream_tls_begin(upstreams->tls, &upstream->peer, upstream->offered_h2);
    if (!tls)
        return fail_input(err, "no certificate can be for %s", upstream->peer.host);

    conduit_open(&upstream->conduit, fd_take(&fd), tls, (struct bytes){0});
    upstream->deadline = deadline_in(HANDSHAKE_MS);
    upstream->first = exchange;
    exchange_carry(exchange);
    upstreams->items[upstreams->count++] = TAKE(upstream);
    return 0;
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
        if (is_idle(upstreams->items[i]))
            remove_at(upstreams, i, true);
    return upstreams->count < UPSTREAMS_MAX;
}

/* Returns whether the exchange has stopped waiting. */
static bool place(struct upstreams *upstreams, struct exchange *exchange)
{
    const char *forward_url = exchange_forward_url(exchange);
    bool may_get_room = false, is_reachable = false;
    for (size_t i = 0; i < upstreams->count; i++) {
        struct upstream *upstream = upstreams->items[i];
        struct back *back = upstream->back;
        if (!leads_to(upstream, forward_url))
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
    /* A dial holds up the whole thread, so the other streams get a turn between two. */
    if (may_get_room || upstreams->has_dialled || !make_room(upstreams))
        return false;
    upstreams->has_dialled = true;
    struct error err;
    if (dial(upstreams, exchange, &err) == 0)
        return true;
    if (is_reachable)
        exchange_fail(exchange, err.message);
    else
        fail_waiting(upstreams, forward_url, err.message);
    return true;
}

static int shake_hands(struct upstreams *upstreams, struct upstream *upstream)
{
    struct error err;
    int done = conduit_shake_hands(&upstream->conduit, &err);
    if (done == 0 && monotonic_ms() >= upstream->deadline)
        done = fail(&err, 502, "tls_failed", "the handshake timed out");
    if (done < 0) {
        error_prefix(&err, "TLS with %s", upstream->peer.address);
        exchange_fail(TAKE(upstream->first), err.message);
        if (upstream->offered_h2)
            fail_waiting(upstreams, NULL, err.message);
    }
    if (done <= 0)
        return done;

    bool h2 = upstream->offered_h2 && conduit_speaks_h2(&upstream->conduit);
    if (upstream->offered_h2)
        upstreams->offer_h2 = h2;
    upstream->back = (h2 ? back_h2_new : back_h1_new)(&upstream->conduit);
    upstream->deadline = NO_DEADLINE;
    if (upstream->first->abandoned)
        exchange_release(TAKE(upstream->first));
    else
        upstream->back->carry(upstream->back, TAKE(upstream->first));
    return 1;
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
            remove_at(upstreams, i, true);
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
        if (is_idle(upstream) && upstream->deadline == NO_DEADLINE)
            upstream->deadline = deadline_in(upstream->back->idle_ms);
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
        if (is_idle(upstream) && now >= upstream->deadline)
            remove_at(upstreams, i, true);
    }
}

void upstreams_rest(struct upstreams *upstreams)
{
    for (size_t i = 0; i < upstreams->count; i++)
        conduit_rest(&upstreams->items[i]->conduit);
}
