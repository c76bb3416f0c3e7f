/*
 * Heads are never passed on as they came. Each is written anew from what was parsed, with our own
 * framing, so that no two parsers on the way can disagree about where a message ends.
 */
#pragma once

#include "http/conn.h"

/* Whether the request asks to leave HTTP for a protocol that may pass, such as WebSocket. */
bool head_asks_upgrade(const struct http_conn *visitor);

/* Writes the request for the guest. `secure` is the scheme of the port's URL. */
int head_forward_request(const struct http_conn *visitor, bool secure, struct http_conn *guest,
                         struct error *err);

/*
 * Writes the request for another node, in its envelope. A body that has been read already is given
 * in `body`, and goes with it; for NULL the body is left to exchange_run.
 */
int head_pass_request(const struct http_conn *client, const json_t *envelope,
                      const struct bytes *body, struct http_conn *node, struct error *err);

enum response_body {
    RESPONSE_INTERIM, /* the real one follows; this is not passed on */
    RESPONSE_EMPTY,
    RESPONSE_FRAMED,
    RESPONSE_UNTIL_CLOSE,
    RESPONSE_TUNNEL
};

/* Adds the server's response to the visitor's output. Returns what follows it, or -1. */
int head_forward_response(const struct http_conn *server, struct http_conn *visitor,
                          struct error *err);
