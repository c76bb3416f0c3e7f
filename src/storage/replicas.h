/*
 * Layers and images in the object store, and this node's cache of them. On one machine each of
 * these does nothing.
 */
#pragma once

#include "core/core.h"

/* Once the node has joined, and before anything looks at layers or images. Needs no answer of S3.
 */
int replicas_open(struct core *core, struct error *err);
/* After recovery: begins to upload, evict and collect. */
int replicas_start(struct core *core, struct error *err);

/* What only one node has. The size of a stranded disk is not known, and counts as 0. */
struct backlog {
    int64_t files, bytes;
};

int replicas_backlog(struct db *db, const char *node_id, struct backlog *ret, struct error *err);

/*
 * For a drain, once no session runs: uploads the backlog and the sessions' commands and logs. Fails
 * if some of it cannot be uploaded now, and can be repeated. It works while the core is closing.
 */
int replicas_flush(struct core *core, struct error *err);

/* In the transaction that finds a node lost: gives up its uploads, and forgets its copies. */
int replicas_forget_node(struct db *db, const char *node_id, struct error *err);

/* Brings an ended session's folder here, if session->object says that it was uploaded. */
int replicas_fetch_logs(struct core *core, const struct session *session, struct error *err);
