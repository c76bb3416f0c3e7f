/* Reads the start of a connection, to learn where its client means to go. */
#pragma once

#include "gateway/flow.h"

struct inspection {
    struct facts facts;
    struct buf first; /* read from the guest, and not yet passed on */
    /* We told the guest that the server takes TLS, and the server is yet to be asked. */
    bool owes_postgres_request;
};

void inspection_free(struct inspection *inspection);

/*
 * Fills in facts.hello. If the flow has its upstream already, then that may speak first, and
 * answers PostgreSQL's requests itself. Returns -1 if the flow is lost.
 */
int inspect(struct flow *flow, struct inspection *inspection);

/* Gives the upstream all that the guest has sent so far. */
int inspection_replay(struct flow *flow, struct inspection *inspection);
