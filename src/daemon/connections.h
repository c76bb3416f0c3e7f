/* Serves each connection on a thread of its own, and hands each request to its server. */
#pragma once

#include "daemon/listeners.h"

/* Accepts one waiting connection, if there is one. */
void connection_accept(struct core *core, const struct listener *listener);
