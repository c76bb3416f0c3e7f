/*
 * A session from its start to its end. However it ends, one thread per session waits for the
 * keeper to be gone and then settles its workspace and rows. A stop only asks, and waits for that.
 */
#pragma once

#include "core/keepers.h"

/* Starts a session from the sandbox's snapshot, or from its image, and stores both rows. */
int session_start(struct core *core, const struct project *project, struct sandbox *sandbox,
                  bool is_new, struct session *ret, struct error *err);

/* Takes over a session that the store shows as unfinished, whether or not its keeper lives. */
int session_adopt(struct core *core, const struct session *session, struct error *err);

int session_get(struct core *core, const char *id, struct session *ret, struct error *err);

/* Returns once the session is settled. With `discard` there is no grace, and no snapshot. */
int session_stop(struct core *core, const char *id, bool discard, struct error *err);
void sessions_stop_all(struct core *core);

/* Returns 1 if it runs. If it is ending, waits until it is settled and returns 0. */
int session_is_running(struct core *core, const char *id, struct error *err);

int session_extend(struct core *core, struct session *session, int64_t duration_ms,
                   struct error *err);

/* Also becomes the policy of the sandbox's later sessions. */
int session_set_policy(struct core *core, struct session *session, const json_t *policy,
                       struct error *err);
