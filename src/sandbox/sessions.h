/*
 * A session once it has started. However it ends, one thread per session waits for the
 * keeper to be gone and then settles its workspace and rows. A stop only asks, and waits for that.
 */
#pragma once

#include "capacity/admission.h"
#include "core/keepers.h"

/* Takes the keeper of a session that is stored, and the grant that admitted it. */
void session_watch(struct core *core, struct keeper_handle *keeper, struct grant grant);

/* Takes over a session that the store shows as unfinished, whether or not its keeper lives. */
int session_adopt(struct core *core, const struct session *session, struct error *err);

int session_get(struct core *core, const char *id, struct session *ret, struct error *err);

enum stop_kind {
    STOP_PLAIN,
    STOP_SNAPSHOT, /* its row already says so */
    STOP_KEEP,     /* a snapshot too, since it is not its user who stops it */
    STOP_DISCARD,  /* no grace, and no snapshot */
};

/* Returns once the session is settled. */
int session_stop(struct core *core, const char *id, enum stop_kind kind, struct error *err);
/* These two are for this node's sessions. The second does not wait. */
void sessions_stop_all(struct core *core, enum stop_kind kind);
void sessions_kill_all(struct core *core);

/* Whether it is one of those. */
bool session_is_watched(struct core *core, const char *id);

/* Returns 1 if it runs. If it is ending, waits until it is settled and returns 0. */
int session_is_running(struct core *core, const char *id, struct error *err);

/* After a keeper's error: if that says that it is ending, waits as above. If not, fails with it. */
int session_await_if_ending(struct core *core, const char *id, struct error *err);

int session_extend(struct core *core, struct session *session, int64_t duration_ms,
                   struct error *err);
