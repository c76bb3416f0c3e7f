/*
 * A snapshot is a row that holds a sealed layer and an image. Deleting it only lets go of those:
 * whatever was built on it holds them too. Its row stays for a while, for lists and the tree.
 */
#pragma once

#include "storage/layers.h"

#define SNAPSHOT_ID_PREFIX "snap_"
#define DAY_MS INT64_C(86400000)
#define SNAPSHOT_DEFAULT_EXPIRATION_MS (30 * DAY_MS)

/* Fails with 404 unless the project has it, and with 410 if it was deleted or has expired. */
int snapshot_find(struct core *core, const char *project_id, const char *id, struct snapshot *ret,
                  struct error *err);

/* The same in a transaction that builds on it, and starts its lifetime anew. */
int snapshot_use(struct db *db, const char *project_id, const char *id, struct snapshot *ret,
                 struct error *err);

/* A session's last snapshot, if it ended with one. Returns 0 if not. */
int snapshot_of_stop(struct db *db, const char *session_id, struct snapshot *ret,
                     struct error *err);

/* Its own region, and then its failover regions. */
json_t *snapshot_regions(const struct snapshot *snapshot);
int snapshot_check_region(const struct snapshot *snapshot, const char *region, struct error *err);

/* Gives a sandbox what it needs to start from the snapshot: its image, folder and disk size. */
void snapshot_shape_sandbox(const struct snapshot *snapshot, struct sandbox *sandbox);

/* Returns 1 if the object store has the layer, and so all that it needs. */
int layer_is_safe(struct db *db, const char *id, struct error *err);

/* Sets size_bytes from its chain of layers. */
int snapshot_measure(struct db *db, struct snapshot *snapshot, struct error *err);

/* Gives it an id, a status and its times, and stores it. Its layer's row must be there. */
int snapshot_insert(struct db *db, struct snapshot *snapshot, struct error *err);

struct snapshot_order {
    const struct layer *layer;
    const char *method;
    int64_t expiration; /* or EXPIRATION_UNSET */
    bool becomes_current;
    bool is_for_fork; /* keepLastSnapshots does not count it */
};

/* Stores a snapshot of a session, and applies keepLastSnapshots. The caller stores the two rows. */
int snapshot_record(struct db *db, struct sandbox *sandbox, struct session *session,
                    const struct snapshot_order *order, struct snapshot *ret, struct strings *freed,
                    struct error *err);

/* Here and above, `freed` is for layers_discard after the commit. */
int snapshot_drop(struct db *db, struct snapshot *snapshot, struct strings *freed,
                  struct error *err);

/*
 * Once a sandbox's row is gone, and before its sessions' are: drops those of its snapshots that no
 * other would resume from. One that is spared goes in turn with the last sandbox that needs it.
 */
int snapshots_drop_orphans(struct db *db, const struct sandbox *sandbox, struct strings *freed,
                           struct error *err);

/* Can be repeated. */
int snapshot_delete(struct core *core, const char *id, struct snapshot *ret, struct error *err);
