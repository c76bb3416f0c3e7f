/* A request's body, within the limits of docs/api.md. */
#pragma once

#include "api/body_share.h"
#include "http/conn.h"

/* Returns an object, which is empty if nothing was sent, or NULL. `share` is then what it costs. */
json_t *body_read_json(struct http_conn *conn, struct body_share *share, struct error *err);

/* A client that is still sending may miss our answer, and take the reset for a reason to retry. */
void body_discard(struct http_conn *conn);
