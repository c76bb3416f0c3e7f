/* Finding a machine for a session, claiming it, and storing that it runs. */
#pragma once

#include "core/core.h"
#include "metrics/counters.h"

struct start_cause {
    enum start_path path; /* all but a resume make the sandbox */
    int64_t began_ns;     /* on the monotonic clock */
};

/* Starts a session from the sandbox's snapshot, or from its image, and stores both rows. */
int session_start(struct core *core, const struct project *project, struct sandbox *sandbox,
                  struct start_cause cause, struct session *ret, struct error *err);

int sandbox_fail_name_taken(const char *name, struct error *err);
