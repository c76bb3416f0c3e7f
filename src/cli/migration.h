/*
 * Makes one machine's home the first node of a cluster. Its store is called sandlot.db while the
 * machine may use it, .migrating from just before the copy's commit, and .migrated at the end. So
 * nothing changes it once the cluster may have its rows, and any step can be repeated.
 */
#pragma once

#include "config/settings.h"
#include "store/db.h"

/* Whether there is a store that the cluster may not have yet. */
bool migration_is_due(const struct home *home);

/* These need the daemon's lock. The first also checks that a finished copy is in that store. */
int migration_copy(const struct home *home, const struct settings *settings, struct store *shared,
                   struct error *err);
int migration_finish(const struct home *home, struct error *err);
