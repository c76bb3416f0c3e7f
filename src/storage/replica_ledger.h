/*
 * Objects and their rows. A row is `uploading` from before the first byte, `stored` from the commit
 * that names it, and `doomed` once it never can be named again. No object is named twice.
 */
#pragma once

#include "cluster/roster.h"
#include "objects/bucket.h"

#define OBJECT_PREFIX "obj_"

struct replicas {
    struct bucket *bucket;
    _Atomic bool is_marked;
};

/* Returns the bucket, once its marker (replica_marker.h) has shown it to be this cluster's. */
struct bucket *ledger_bucket(struct core *core, struct error *err);

struct upload {
    struct core *core; /* NULL once a row names the object */
    struct object row;
};

/* Gives up an object that has not been committed. No connection may be held by then. */
void upload_end(struct upload *upload);
#define auto_upload CLEANUP(upload_end) struct upload

/* Makes a new object of the file. */
int upload_file(struct core *core, const char *path, struct upload *ret, struct error *err);

/* Commits a transaction that names the object, unless that is doomed. There may be no object. */
int upload_commit(struct db *db, struct upload *upload, struct error *err);

/* Whether this process may yet commit it. */
bool upload_is_under_way(const char *id);

/* In the transaction that stops naming it. The id may be empty. */
int object_doom(struct db *db, const char *id, struct error *err);

/*
 * Fills the empty file. An object that is missing or wrong is 409. The host's kernel may mount it,
 * so it is held to its row's checksum, and not only to its own.
 */
int object_download(struct core *core, const char *id, int fd, int64_t max_bytes,
                    struct error *err);

/* Returns 1 unless the node is lost, has left, or is forgotten. */
int node_is_there(struct core *core, const char *node_id, struct error *err);
