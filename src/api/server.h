/* Accepts API connections, and serves each on a thread of its own. */
#pragma once

#include "core/core.h"

/* Accepts one waiting connection, if there is one. */
void server_accept(struct core *core, int listener);
