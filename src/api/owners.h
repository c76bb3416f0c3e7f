/* Reaching the node that owns a session, for the API and for published ports. */
#pragma once

#include "core/core.h"
#include "http/exchange.h"
#include "peer/links.h"

/*
 * Whether the session is another node's. That never changes, so only the first time asks the store.
 * It is false if there is no such session, or if the store does not answer.
 */
bool owner_is_other(struct core *core, const char *session_id, char ret_node_id[ID_SIZE]);

/* If it fails, the node has been asked nothing. */
struct peer_link *owner_connect(const struct core *core, const char *node_id, struct error *err);

/* Passes the request on, and the response back. `body` is as for head_pass_request. */
enum exchange_end owner_exchange(struct peer_link **link, struct http_conn *client,
                                 const json_t *envelope, const struct bytes *body,
                                 struct error *err);
