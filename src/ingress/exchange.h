/*
 * One request and its response, or the tunnel that they open. Both directions move at once, and
 * each reads only when what it read before has been written, so memory stays flat.
 */
#pragma once

#include "http/conn.h"

enum exchange_end {
    EXCHANGE_DONE,
    EXCHANGE_FAILED, /* before any response, so `err` can still be the answer */
    EXCHANGE_CUT
};

/* The visitor's head has been read, and the guest's is in `guest->output`. See keeper/ports.h. */
enum exchange_end exchange_run(struct http_conn *visitor, struct http_conn *guest,
                               struct error *err);
