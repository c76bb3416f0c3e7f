/*
 * A PostgreSQL client cancels a query in plain text, on a new connection, even if its session has
 * TLS. Such a request has no name, so it goes where an open session to that address and port went.
 */
#pragma once

#include "gateway/inspect.h"

/* If the first bytes are such a request, and there is such a session, takes over its facts. */
bool postgres_adopt_cancel(const struct flow *flow, struct inspection *inspection);

/* Passes on those bytes and no others. Returns whether the server then closed in order. */
bool postgres_pass_cancel(struct flow *flow, const struct inspection *inspection);
