/*
 * A connection's loop. The front and the backs take turns until none can do more, then all that
 * they wrote is sent, and only then does the thread wait. Each stops reading when the side that it
 * feeds is full, which is all the back-pressure there is.
 *
 *   guest - conduit - front - exchanges - backs - conduits - upstreams
 */
#include "broker/broker.h"

#include "base/thread.h"
#include "broker/front.h"
#include "broker/guest_tls.h"
#include "broker/upstreams.h"

#define HANDSHAKE_MS 30000
#define LINGER_MS 2000
/* A connection that is silent for this long gives back its buffers. */
#define REST_MS 2000

struct broker {
    json_t *authority;
    int *trust_fds;
    size_t trust_count;

    pthread_mutex_t mutex;
    struct guest_tls *guest_tls;
    struct upstream_tls *upstream_tls;

    struct spares_registry spares;
};

struct connection {
    const struct broker_flow *flow;
    struct conduit guest;
    struct exchanges exchanges;
    struct upstreams upstreams;
    bool cancelled;
};

struct broker *broker_new(const json_t *authority, const int *trust_fds, size_t trust_count)
{
    struct broker *broker = NEW(struct broker);
    broker->authority = json_deep_copy(authority);
    broker->trust_fds = must(calloc(trust_count + 1, sizeof(int)));
    for (; broker->trust_count < trust_count; broker->trust_count++)
        broker->trust_fds[broker->trust_count] = trust_fds[broker->trust_count];
    pthread_mutex_init(&broker->mutex, NULL);
    pthread_mutex_init(&broker->spares.mutex, NULL);
    return broker;
}

void broker_free(struct broker **pointer)
{
    struct broker *broker = TAKE(*pointer);
    if (!broker)
        return;
    guest_tls_free(&broker->guest_tls);
    upstream_tls_free(&broker->upstream_tls);
    json_decref(broker->authority);
    free(broker->trust_fds);
    free(broker);
}

static bool load(struct broker *broker)
{
    HOLD(&broker->mutex);
    if (!broker->guest_tls)
        broker->guest_tls = guest_tls_new(broker->authority);
    if (!broker->upstream_tls)
        broker->upstream_tls = upstream_tls_new(broker->trust_fds, broker->trust_count);
    return broker->guest_tls;
}

static void report_refusal(const struct broker_flow *flow, const char *problem)
{
    flow->host->report(flow->flow, &(struct broker_event){.refused = true, .problem = problem});
}

static void count_bytes(struct connection *self)
{
    struct conduit *guest = &self->guest;
    if (guest->bytes_in + guest->bytes_out > 0)
        self->flow->host->count(self->flow->flow, guest->bytes_in, guest->bytes_out);
    guest->bytes_in = guest->bytes_out = 0;
}

/* Returns false if the flow is cancelled, or the guest has reset it. */
static bool await(struct connection *self, int64_t deadline)
{
    struct pollfd fds[1 + UPSTREAMS_MAX];
    /* With no events it still shows a reset. After our own FIN, the guest's would show as well. */
    short events = conduit_events(&self->guest);
    fds[0] = (struct pollfd){.fd = events || !self->guest.finished ? self->guest.fd : -1,
                             .events = events};
    int64_t theirs = upstreams_watch(&self->upstreams, fds + 1);
    count_bytes(self);
    self->cancelled = self->flow->host->wait(self->flow->flow, fds, 1 + self->upstreams.count,
                                             MIN(deadline, theirs)) < 0;
    if (self->cancelled)
        return false;
    conduit_wake(&self->guest, fds[0].revents);
    upstreams_wake(&self->upstreams, fds + 1);
    /* What came before a reset is still read, if it is wanted: it may be an alert, or a goodbye. */
    return events != 0 || fds[0].revents == 0;
}

static bool shake_hands(struct connection *self)
{
    struct error err;
    int done;
    for (int64_t deadline = deadline_in(HANDSHAKE_MS);
         (done = conduit_shake_hands(&self->guest, &err)) == 0;) {
        conduit_flush(&self->guest);
        if (!await(self, deadline))
            return false;
        if (self->guest.starved && monotonic_ms() >= deadline) {
            done = fail(&err, 408, "tls_failed", "the handshake timed out");
            break;
        }
    }
    if (done < 0) {
        conduit_flush(&self->guest);
        error_prefix(&err, "TLS with the guest");
        report_refusal(self->flow, err.message);
    }
    return done > 0;
}

static void work(struct connection *self, struct front *front)
{
    for (bool moved = true; moved;) {
        moved = front->pump(front);
        if (front->state != FRONT_OPEN || self->guest.failed || self->guest.send_failed)
            return;
        moved |= upstreams_pump(&self->upstreams);
        if (!moved) {
            moved = upstreams_flush(&self->upstreams);
            moved |= conduit_flush(&self->guest);
        }
    }
}

/* Returns whether it ended in order. */
static bool converse(struct connection *self, struct front *front)
{
    for (bool resting = false;;) {
        work(self, front);
        if (self->guest.failed || self->guest.send_failed)
            return false;
        if (front->state != FRONT_OPEN)
            return front->state == FRONT_DONE;
        int64_t rest_at = resting ? NO_DEADLINE : deadline_in(REST_MS);
        if (resting) {
            conduit_rest(&self->guest);
            upstreams_rest(&self->upstreams);
        }
        if (!await(self, rest_at))
            return false;
        resting = monotonic_ms() >= rest_at;
    }
}

/* Closing with input unread would be a reset, which could destroy the response on its way. */
static bool take_leave(struct connection *self)
{
    struct conduit *guest = &self->guest;
    conduit_finish(guest);
    for (int64_t deadline = NO_DEADLINE;;) {
        conduit_flush(guest);
        while (conduit_receive(guest))
            buf_clear(&guest->input);
        if (conduit_is_flushed(guest)) {
            deadline = MIN(deadline, deadline_in(LINGER_MS));
            if (guest->ended || guest->failed || monotonic_ms() >= deadline)
                return true;
        }
        if (!await(self, deadline))
            return false;
    }
}

static bool serve(struct connection *self)
{
    if (!shake_hands(self))
        return false;
    bool h2 = self->upstreams.offer_h2 = conduit_speaks_h2(&self->guest);
    struct front *front = (h2 ? front_h2_new : front_h1_new)(&self->guest, &self->exchanges);
    bool in_order = converse(self, front);
    front->free(front);
    /* The last response goes first. */
    if (in_order) {
        conduit_finish(&self->guest);
        conduit_flush(&self->guest);
    }
    upstreams_close(&self->upstreams, !self->cancelled);
    return in_order && take_leave(self);
}

bool broker_serve(struct broker *broker, const struct broker_flow *flow)
{
    SSL *tls = load(broker) ? guest_tls_begin(broker->guest_tls, flow->name) : NULL;
    if (!tls) {
        report_refusal(flow, "the sandbox's certificate authority cannot sign");
        return false;
    }
    struct connection self = {
        .flow = flow,
        .exchanges = {.flow = flow, .waiting = TAILQ_HEAD_INITIALIZER(self.exchanges.waiting)},
        .upstreams = {.tls = broker->upstream_tls, .exchanges = &self.exchanges},
    };
    conduit_open(&self.guest, flow->guest_fd, tls, flow->hello);
    self.upstreams.spares = spares_join(&broker->spares, flow);
    bool in_order = serve(&self);
    spares_leave(&self.upstreams.spares, !self.cancelled);
    count_bytes(&self);
    conduit_free(&self.guest);
    return in_order;
}
