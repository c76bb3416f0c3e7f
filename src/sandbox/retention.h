/*
 * What goes with time. Each chore does one batch, which an index leads it to, and writes nothing
 * unless something is due.
 */
#pragma once

#include "core/core.h"

int retention_expire_snapshots(struct core *core, struct error *err);

/* Sandboxes that have had no snapshot to resume from, and no change, for two weeks. */
int retention_remove_stranded(struct core *core, struct error *err);

/* After log-retention: ended sessions' folders, and the rows of deleted snapshots. */
int retention_remove_logs(struct core *core, struct error *err);
int retention_forget_snapshots(struct core *core, struct error *err);

/* Fails with 404 if the session's commands and network log have been removed. */
int retention_check_logs(const struct session *session, struct error *err);
