/* Which node a home is, and which cluster a database is. */
#pragma once

#include "config/home.h"
#include "store/rows.h"

#define NODE_ID_PREFIX "node_"
#define HOME_NODE_ID(home) PATH("%s/node-id", (home)->state)
#define HOME_CLUSTER_ID(home) PATH("%s/cluster-id", (home)->state)
#define HOME_MIGRATING(home) PATH("%s/sandlot.db.migrating", (home)->state)
/* There while its daemon is down, if that drained before it ended. */
#define HOME_NODE_LEFT(home) PATH("%s/node-left", (home)->state)

/* The home gets its id at the first call. */
int node_identity_load(const struct home *home, char ret_id[ID_SIZE], struct error *err);

/* Returns 1 if a cluster has been founded in this database. */
int cluster_exists(struct db *db, struct error *err);

/* In a transaction: founds the cluster with this key, or checks that it was founded with it. */
int cluster_found(struct db *db, const uint8_t key[KEY_SIZE], char ret_id[ID_SIZE],
                  struct error *err);
