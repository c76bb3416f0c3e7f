/* Taking a snapshot because someone asks for one. Each of these holds the sandbox's name. */
#pragma once

#include "core/core.h"

/*
 * Stops the session, and reads it again. A repeat gets the same snapshot for as long as that is
 * what the sandbox would resume from. `expiration` may be EXPIRATION_UNSET.
 */
int capture_stopping(struct core *core, struct session *session, int64_t expiration,
                     struct snapshot *ret, struct error *err);

struct live_capture {
    int64_t expiration;
    bool is_for_fork;  /* it does not become the sandbox's current snapshot */
    int64_t paused_us; /* set to how long the guest's writes had to wait */
};

/* Leaves the session running, and reads it again. */
int capture_live(struct core *core, struct session *session, struct live_capture *capture,
                 struct snapshot *ret, struct error *err);
