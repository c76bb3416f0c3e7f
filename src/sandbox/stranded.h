/*
 * The disks that a lost node's sessions were writing. If the node comes back before anything else
 * has gone on from where they began, they are taken back whole. Until then each is an attachment
 * whose `stranded_of` is its session or its drive, which keeps its file and the layers below it.
 */
#pragma once

#include "core/core.h"

/* In the transaction that finds a node lost: ends its sessions. Returns how many there were. */
int64_t stranded_record(struct db *db, const struct node *node, struct error *err);

/* In a transaction that goes on without the disk of that session or drive. */
int stranded_give_up(struct db *db, const char *of, struct strings *freed, struct error *err);
int stranded_give_up_node(struct db *db, const char *node_id, struct strings *freed,
                          struct error *err);

/* Before that, with nothing held: waits for a node that is back and about to hand the disk in. */
int stranded_await(struct core *core, const char *of, struct error *err);

/* Adds to the error where the disk of that session is, if it is stranded. Returns -1. */
int stranded_explain(struct core *core, const char *session_id, struct error *err);

/* On the node that is back. */
int stranded_take_back(struct core *core, struct error *err);
