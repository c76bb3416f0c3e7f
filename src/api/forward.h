/* Passing a request on to the node that can answer it. */
#pragma once

#include "api/routes.h"

/* Whether another node has passed this request on. It is then never passed on again. */
bool call_is_forwarded(const struct call *call);

/* Whether that node has counted it against the project's request rate. */
bool call_is_charged(const struct call *call);

/* The URL of the node that the client is talking to, and whether public-url has set it. */
const char *call_server_url(const struct call *call);
bool call_has_public_url(const struct call *call);

/*
 * Each returns 1 once the owner has answered, and 0 if the request is to be answered here. The
 * first is for the routes that name a session, and comes before any check, which is the owner's
 * job. The second is for those that need a sandbox's current session, and comes after all checks.
 */
int forward_by_session(struct call *call, const struct route *route, struct error *err);
int forward_by_sandbox(struct call *call, const struct route *route, struct error *err);

/* For a request that is answered here: fails with 503 if the session runs on another node. */
int forward_check_owner(const struct core *core, const struct session *session, struct error *err);

/*
 * Asks that node to start a sandbox, with the call's own request and call->body as it now is.
 * Returns 1 once its answer has gone to the client. Returns 0 with the reason in `err`, and nothing
 * sent, if the node started nothing and another may: it could not be reached before the request
 * went out, or it answered no_capacity. Fails if it is not known what it did.
 */
int forward_start(struct call *call, const char *node_id, struct error *err);
