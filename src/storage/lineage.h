/* The tree that snapshots form: each one's parent is the one that its files came from. */
#pragma once

#include "store/rows.h"

#define SIBLINGS_MAX 9

/*
 * Replaces the snapshot by its parent, or by its newest child, which is one that still exists if
 * any does. Returns 0, and leaves it alone, if there is none.
 */
int lineage_step(struct db *db, struct snapshot *snapshot, bool to_child, struct error *err);

/* Its parent's other children, newest first. More than SIBLINGS_MAX means that some are missing. */
int lineage_siblings(struct db *db, const struct snapshot *snapshot, struct db_rows *into,
                     struct error *err);

/* Removes a deleted snapshot's row. Its children become its parent's. */
int lineage_forget(struct db *db, const char *id, struct error *err);
