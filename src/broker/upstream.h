/* One connection to an origin or a forwardURL, from its dial to its close. */
#pragma once

#include "broker/back.h"
#include "broker/upstream_tls.h"

struct upstream {
    const char *forward_url; /* NULL for the origin */
    struct upstream_peer peer;
    struct conduit conduit;
    bool offered_h2;
    struct exchange *first; /* which it was dialled for, until the handshake is done */
    struct back *back;      /* from then on, so nothing is written to a peer that is not verified */
    int64_t deadline;       /* of the handshake, or of being idle */
};

/* Carries the exchange if it succeeds. */
struct upstream *upstream_dial(struct upstream_tls *tls, struct exchange *exchange, bool offer_h2,
                               struct error *err);

/* Returns 1 once it has a back, and 0 until then. A failure fails its first exchange. */
int upstream_shake_hands(struct upstream *upstream, struct error *err);

/* With a reset, unless it is idle and `may_send`. */
void upstream_close(struct upstream *upstream, bool may_send);

bool upstream_is_idle(const struct upstream *upstream);
bool upstream_leads_to(const struct upstream *upstream, const char *forward_url);

/* Sets the deadline, if it has just become idle. */
void upstream_note_idleness(struct upstream *upstream);
