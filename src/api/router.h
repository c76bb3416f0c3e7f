#pragma once

#include "core/core.h"
#include "http/conn.h"

/* Answers the request whose head has been read. The caller flushes. */
void router_serve(struct core *core, struct http_conn *conn);
