/* The upstream connections that serve one of the guest's. Each is made when an exchange needs it.
 */
#pragma once

#include "broker/spares.h"

/* Enough for each of a guest's streams, if the origin takes one at a time. */
#define UPSTREAMS_MAX EXCHANGES_MAX

struct upstreams {
    struct upstream_tls *tls;
    struct exchanges *exchanges;
    struct spares *spares; /* NULL once it has rested */
    bool offer_h2;         /* to the origin: the guest speaks it, and the origin has not declined */

    struct upstream *items[UPSTREAMS_MAX];
    size_t count;
    bool has_dialled; /* since the last wait */
};

/* Resets those that are in use. If `may_send`, the others become spares or close in order. */
void upstreams_close(struct upstreams *upstreams, bool may_send);

/* Each does what can be done without waiting, and returns whether anything changed. */
bool upstreams_pump(struct upstreams *upstreams);
bool upstreams_flush(struct upstreams *upstreams);

/* Fills one of `fds` for each upstream, and returns until when to wait. */
int64_t upstreams_watch(struct upstreams *upstreams, struct pollfd *fds);
void upstreams_wake(struct upstreams *upstreams, const struct pollfd *fds);

/* After a silence: it frees buffers, and no longer keeps spares open. */
void upstreams_rest(struct upstreams *upstreams);
