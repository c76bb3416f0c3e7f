/*
 * A machine's workspace and drives. Each is a chain of sealed layers, and mostly a top layer that
 * the session writes. docs/architecture.md has the members of "drives".
 */
#pragma once

#include "keeper/keeper.h"

/* Creates the session's top layer for its workspace: a copy of `blank`, unless that is NULL. */
int disks_create_workspace(struct keeper *keeper, const char *blank, struct error *err);
/* Over the `sealed` paths, which may be NULL. */
int disks_attach_workspace(struct keeper *keeper, const json_t *sealed, struct error *err);
/* For a trial: the blank, under a top layer that is thrown away. */
int disks_attach_scratch(struct keeper *keeper, const char *blank, struct error *err);

/* Attaches and mounts what a claim's "drives" lists. */
int disks_add_drives(struct keeper *keeper, const json_t *drives, struct error *err);

/* With the lock held. */
int64_t disks_written_bytes(const struct keeper *keeper);
bool disks_write_drives(const struct keeper *keeper);

/* A guest sees a full host only as an I/O error. This adds the cause to one, if it may be that. */
void disks_explain_failure(struct error *err);

/* For a machine that nobody has used. */
void disks_remove(const struct keeper *keeper);
