/* Writing down what became of a session. */
#pragma once

#include "core/core.h"

/*
 * For a session whose keeper is gone: seals its workspace as a snapshot, or removes it, and stores
 * how it ended. Can be repeated after a failure or a crash at any step.
 */
int settle_session(struct core *core, const char *id, struct error *err);

/* Stores that a session has ended with its node. Its disk stays there (sandbox/stranded.h). */
int settle_lost(struct db *db, struct session *session, const struct node *node, struct error *err);

/*
 * Stores that disk's new layers, lowest first, as its snapshot after all. It must still be its
 * sandbox's latest session.
 */
int settle_found(struct db *db, const char *id, struct layer *layers, size_t count,
                 struct strings *freed, struct error *err);

/* A sandbox shows the status and deadline of its current session. */
void sandbox_mirror_session(struct sandbox *sandbox, const struct session *session);

/* Stores a changed session, and its sandbox with it. */
int session_store_change(struct db *db, const struct session *session, struct error *err);

/* Gives a sandbox's policy to its session, unless that has ended. */
int session_mirror_policy(struct db *db, const struct sandbox *sandbox, struct error *err);
