/* Finding a machine for a session, claiming it, and storing that it runs. */
#pragma once

#include "core/core.h"

/* Starts a session from the sandbox's snapshot, or from its image, and stores both rows. */
int session_start(struct core *core, const struct project *project, struct sandbox *sandbox,
                  bool is_new, struct session *ret, struct error *err);
