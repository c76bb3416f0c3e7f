#include "broker/upstream.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "http/request.h"
#include "http/tcp.h"

#define HANDSHAKE_MS 30000

static int name_peer(const struct broker_flow *flow, const char *forward_url,
                     struct upstream_peer *ret, struct error *err)
{
    if (!forward_url) {
        TEXT_COPY(ret->host, flow->name);
        snprintf(ret->address, sizeof(ret->address), "%s:%u", flow->name, flow->port);
        return 0;
    }
    struct url url;
    if (url_parse(forward_url, &url, err) < 0)
        return -1;
    TEXT_COPY(ret->host, url.host);
    TEXT_COPY(ret->address, url.address);
    return 0;
}

static int open_conduit(struct upstream *upstream, struct upstream_tls *tls,
                        const struct broker_flow *flow, struct error *err)
{
    if (name_peer(flow, upstream->forward_url, &upstream->peer, err) < 0)
        return -1;
    auto_fd fd = flow->host->dial(flow->flow, upstream->forward_url, err);
    if (fd < 0)
        return fail_context(err, "cannot reach %s", upstream->peer.address);
    SSL *connection = upstream_tls_begin(tls, &upstream->peer, upstream->offered_h2);
    if (!connection)
        return fail_input(err, "no certificate can be for %s", upstream->peer.host);
    conduit_open(&upstream->conduit, fd_take(&fd), connection, (struct bytes){0});
    return 0;
}

struct upstream *upstream_dial(struct upstream_tls *tls, struct exchange *exchange, bool offer_h2,
                               struct error *err)
{
    auto_free struct upstream *upstream = NEW(struct upstream);
    upstream->forward_url = exchange_forward_url(exchange);
    upstream->offered_h2 = offer_h2;
    if (open_conduit(upstream, tls, exchange->all->flow, err) < 0)
        return NULL;
    upstream->deadline = deadline_in(HANDSHAKE_MS);
    upstream->first = exchange;
    exchange_carry(exchange);
    return TAKE(upstream);
}

int upstream_shake_hands(struct upstream *upstream, struct error *err)
{
    int done = conduit_shake_hands(&upstream->conduit, err);
    if (done == 0 && monotonic_ms() >= upstream->deadline)
        done = fail(err, 502, "tls_failed", "the handshake timed out");
    if (done < 0) {
        error_prefix(err, "TLS with %s", upstream->peer.address);
        exchange_fail(TAKE(upstream->first), err->message);
    }
    if (done <= 0)
        return done;

    bool h2 = upstream->offered_h2 && conduit_speaks_h2(&upstream->conduit);
    upstream->back = (h2 ? back_h2_new : back_h1_new)(&upstream->conduit);
    upstream->deadline = NO_DEADLINE;
    if (upstream->first->abandoned)
        exchange_release(TAKE(upstream->first));
    else
        upstream->back->carry(upstream->back, TAKE(upstream->first));
    return 1;
}

void upstream_close(struct upstream *upstream, bool may_send)
{
    struct conduit *conduit = &upstream->conduit;
    if (may_send && upstream_is_idle(upstream) && upstream->back->state != BACK_BROKEN) {
        if (upstream->back->take_leave)
            upstream->back->take_leave(upstream->back);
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

bool upstream_is_idle(const struct upstream *upstream)
{
    return upstream->back && upstream->back->load == 0;
}

bool upstream_leads_to(const struct upstream *upstream, const char *forward_url)
{
    return upstream->forward_url && forward_url ? text_equal(upstream->forward_url, forward_url)
                                                : upstream->forward_url == forward_url;
}

void upstream_note_idleness(struct upstream *upstream)
{
    if (upstream_is_idle(upstream) && upstream->deadline == NO_DEADLINE)
        upstream->deadline = deadline_in(upstream->back->idle_ms);
}
