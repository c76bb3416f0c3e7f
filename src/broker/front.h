/* The side that faces the guest: it makes exchanges of requests, and writes their responses. */
#pragma once

#include "broker/conduit.h"
#include "broker/exchange.h"

enum front_state {
    FRONT_OPEN,
    FRONT_DONE,  /* to be closed in order, once the conduit is flushed */
    FRONT_BROKEN /* to be reset */
};

struct front {
    enum front_state state;
    /* Does what can be done without waiting, and returns whether anything changed. */
    bool (*pump)(struct front *front);
    /* Abandons its exchanges. */
    void (*free)(struct front *front);
};

struct front *front_h1_new(struct conduit *conduit, struct exchanges *exchanges);
struct front *front_h2_new(struct conduit *conduit, struct exchanges *exchanges);
