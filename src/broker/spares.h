/*
 * Idle upstreams that a closing connection leaves to others, which saves those a dial and a
 * handshake. They are shared only among connections to one name and port under one policy, and are
 * closed when the last of those leaves. So none outlives the policy that let it be dialled, and no
 * thread is needed to look after them.
 */
#pragma once

#include "base/thread.h"
#include "broker/upstream.h"

struct spares;

/* A broker's. */
struct spares_registry {
    pthread_mutex_t mutex;
    LIST_HEAD(, spares) all;
};

/* The flow must leave before it ends. */
struct spares *spares_join(struct spares_registry *registry, const struct broker_flow *flow);
void spares_leave(struct spares **spares, bool may_send);

/* Each copes with NULL. The first returns whether it took the upstream. */
bool spares_put(struct spares *spares, struct upstream *upstream);
/* Nobody has watched it, so it may have closed or expired since. */
struct upstream *spares_take(struct spares *spares, const char *forward_url, bool offered_h2);
