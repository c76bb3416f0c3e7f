/*
 * One request and its response, or the tunnel that they open. Both directions move at once, and
 * each reads only when what it read before has been written, so memory stays flat.
 */
#pragma once

#include "http/conn.h"

enum exchange_end {
    EXCHANGE_DONE,
    EXCHANGE_FAILED,     /* before any response, so `err` can still be the answer */
    EXCHANGE_UNANSWERED, /* the same, by the server's fault; it may have acted on the request */
    EXCHANGE_CUT
};

/*
 * The visitor's head has been read, and http/heads.h has written the server's. That is a guest (see
 * keeper/ports.h) or another node. After EXCHANGE_DONE, `server->keep_alive` says whether it can
 * take another request.
 */
enum exchange_end exchange_run(struct http_conn *visitor, struct http_conn *server,
                               struct error *err);
