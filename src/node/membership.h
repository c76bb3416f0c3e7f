/* A node's row: joining, renewing, and being found lost. cluster/lease.h says when. */
#pragma once

#include "core/core.h"

/*
 * Makes this node ready, and fills `ret`. A node that was absent, or whose home has moved, begins
 * a new term. One that seems to run elsewhere is waited out first, and refused if it does.
 */
int membership_join(struct core *core, struct node *ret, struct error *err);

/* Stores the node's load, and counts up its beat. Returns 0 if its term has ended. */
int membership_renew(struct db *db, const struct node *node, struct error *err);

/* Returns 1 if the node is present, and still in that term. */
int membership_holds(struct db *db, const char *node_id, int64_t term, struct error *err);

/*
 * For a node whose beat has stood at seen->beat for two of its leases: ends its sessions, and frees
 * their drives. Does nothing if it has moved since.
 */
int membership_expel(struct core *core, const struct node *seen, struct error *err);

/* Returns 1 if this node had drained, and has now left. It can commit nothing after that. */
int membership_leave(struct core *core, struct error *err);

/* Fails with 404, or with 409 if several have that name. */
int membership_find(struct db *db, const char *id_or_name, struct node *ret, struct error *err);

/* Forgets an absent node. Without `force` it fails with 409 if that gives anything up. */
int membership_forget(struct core *core, const char *id_or_name, bool force, struct node *ret,
                      struct error *err);
