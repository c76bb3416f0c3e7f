/* Passing a request on to the node that can answer it. */
#pragma once

#include "api/call.h"

/* Whether another node has passed this request on. It is then never passed on again. */
bool call_is_forwarded(const struct call *call);

/*
 * Asks that node to start a sandbox, with the call's own request and call->body as it now is.
 * Returns 1 once its answer has gone to the client. Returns 0 with the reason in `err`, and nothing
 * sent, if the node started nothing and another may: it could not be reached before the request
 * went out, or it answered no_capacity. Fails if it is not known what it did.
 */
int forward_start(struct call *call, const char *node_id, struct error *err);
