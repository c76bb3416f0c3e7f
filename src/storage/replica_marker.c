#include "storage/replica_marker.h"

#include <sys/mman.h>

#include "objects/packed.h"

#define MARKER_KEY "marker"

int marker_find(struct bucket *bucket, struct store *store, struct error *err)
{
    /* First, since the marker comes before any node joins. */
    auto_db db = store_read(store);
    int is_due =
        db_run(db, "SELECT 1 FROM nodes UNION ALL SELECT 1 FROM objects LIMIT 1", DB_NO_ARGS, err);
    db_release(&db);
    if (is_due < 0)
        return -1;
    auto_fd sink = memfd_create(MARKER_KEY, MFD_CLOEXEC);
    if (sink < 0)
        return fail_internal(err, "make a file in memory: %m");
    /* Any content will do, so that an operator can put it back. */
    if (packed_download(bucket, MARKER_KEY, "", sink, 0, err) == 0 || err->status == 409)
        return 1;
    if (err->status != 404)
        return -1;
    if (!is_due)
        return 0;
    return fail(
        err, 503, OBJECT_STORE_UNAVAILABLE,
        "this node's object-store is not the cluster's, since it has no \"" MARKER_KEY
        "\" in the cluster's folder; give it the other nodes' setting, or if they lack it too, put back an object of that name");
}

int marker_ensure(struct bucket *bucket, struct store *store, struct error *err)
{
    int found = marker_find(bucket, store, err);
    if (found != 0)
        return MIN(found, 0);
    auto_fd empty = memfd_create(MARKER_KEY, MFD_CLOEXEC);
    if (empty < 0)
        return fail_internal(err, "make a file in memory: %m");
    return packed_upload(bucket, MARKER_KEY, empty, &(int64_t){0}, &(struct digest){0}, err);
}
