/* This node's copy of the list of nodes. It is as old as the lease's last renewal. */
#pragma once

#include "core/core.h"

#define NODE_READY "ready"
#define NODE_DRAINING "draining"
#define NODE_DRAINED "drained" /* it still answers requests, and holds nothing that is needed */
#define NODE_LEFT "left"       /* the same, and its daemon has ended */
#define NODE_LOST "lost"

/* Whether its daemon should be there to answer. */
#define NODE_IS_PRESENT "nodes.status NOT IN ('" NODE_LOST "', '" NODE_LEFT "')"
bool node_is_present(const struct node *node);
/* SQL for a row with a node_id. It holds for a node that is forgotten, too. */
#define NODE_IS_ABSENT "node_id NOT IN (SELECT id FROM nodes WHERE " NODE_IS_PRESENT ")"

void roster_open(struct core *core);
int roster_refresh(const struct core *core, struct db *db, struct error *err);

/* Asks the store if the copy lacks it, or has it as absent. Returns 0 if there is none. */
int roster_find(const struct core *core, const char *id, struct node *ret, struct error *err);
/* Always asks the store, and corrects the copy. For after a failure to reach the node. */
int roster_reread(const struct core *core, const char *id, struct node *ret, struct error *err);

size_t roster_count(const struct core *core);

/* Rows of node_table, by id. */
void roster_list(const struct core *core, struct db_rows *into);

/* Shows each node to `visit` without a copy, under the roster's lock. */
typedef void roster_visitor(const struct node *node, void *context);
void roster_visit(const struct core *core, roster_visitor *visit, void *context);

/* Counts a start against the node's room until the next refresh tells the truth. */
void roster_charge(const struct core *core, const char *id, int64_t memory, int64_t disk);

/* One node does the chores that are the whole cluster's. Two at once do no harm. */
bool roster_is_first(const struct core *core);

/* In the transaction of a start. Fails with no_capacity unless this node is ready. */
int node_check_ready(const struct core *core, struct db *db, struct error *err);
