/* The side that faces an upstream, once that is verified: it sends requests and reads responses. */
#pragma once

#include "broker/conduit.h"
#include "broker/exchange.h"

/* Something on the way may forget a silent connection, so none is kept for longer. */
#define BACK_IDLE_MS 60000

enum back_state {
    BACK_OPEN,
    BACK_DONE,  /* to be closed in order */
    BACK_BROKEN /* to be reset */
};

struct back {
    enum back_state state;
    size_t load;     /* exchanges that it carries */
    int64_t idle_ms; /* how long it may be kept without one */
    bool (*has_room)(struct back *back);
    void (*carry)(struct back *back, struct exchange *exchange);
    /* Does what can be done without waiting, and returns whether anything changed. */
    bool (*pump)(struct back *back);
    /* Optional. Tells an idle upstream that the connection ends. */
    void (*take_leave)(struct back *back);
    /* Leaves its exchanges. */
    void (*free)(struct back *back);
};

struct back *back_h1_new(struct conduit *conduit);
struct back *back_h2_new(struct conduit *conduit);
