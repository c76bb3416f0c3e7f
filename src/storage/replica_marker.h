/*
 * The cluster's folder in its bucket has an empty object of a fixed name. A node that was given
 * another bucket would otherwise call snapshots safe that no other node can find.
 */
#pragma once

#include "objects/bucket.h"
#include "store/db.h"

/* Returns 1 if it is there, and 0 if it is not yet due, since no node has ever joined. */
int marker_find(struct bucket *bucket, struct store *store, struct error *err);

/* The same, and then puts it there if need be. */
int marker_ensure(struct bucket *bucket, struct store *store, struct error *err);
