/* Work that a thread of its own repeats for ever: now and then, and soon after each wake. */
#pragma once

#include "core/core.h"

struct errand {
    int (*work)(struct core *core, struct error *err);
    const char *failure; /* for the log, once for each spell of failures */
    int64_t rest_ms;     /* the least time between rounds, so that wakes share one */
    int64_t period_ms;   /* the most */
    struct core *core;
    bool is_wanted;
};

int errand_start(struct core *core, struct errand *errand, struct error *err);
void errand_wake(struct errand *errand);
