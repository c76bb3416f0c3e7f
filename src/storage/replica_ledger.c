#include "storage/replica_ledger.h"

#include <fcntl.h>

#include "base/text.h"
#include "objects/packed.h"
#include "storage/replica_marker.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *under_way; /* a set of ids */

static void set_under_way(const char *id, bool is_under_way)
{
    HOLD(&lock);
    if (!under_way)
        under_way = must(json_object());
    if (is_under_way)
        json_object_set_new(under_way, id, json_true());
    else
        json_object_del(under_way, id);
}

bool upload_is_under_way(const char *id)
{
    HOLD(&lock);
    return json_object_get(under_way, id) != NULL;
}

struct bucket *ledger_bucket(struct core *core, struct error *err)
{
    struct replicas *replicas = core->replicas;
    if (!replicas->is_marked && marker_ensure(replicas->bucket, core->store, err) < 0)
        return NULL;
    replicas->is_marked = true;
    return replicas->bucket;
}

int upload_file(struct core *core, const char *path, struct upload *ret, struct error *err)
{
    struct bucket *bucket = ledger_bucket(core, err);
    if (!bucket)
        return -1;
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_internal(err, "open %s: %m", path);
    *ret = (struct upload){core, {.state = "uploading", .created_at = epoch_ms()}};
    struct object *row = &ret->row;
    id_generate(OBJECT_PREFIX, row->id);
    TEXT_COPY(row->node_id, core->node_id);
    set_under_way(row->id, true);
    auto_db db = store_aside(core->store);
    if (db_insert(db, &object_table, row, err) < 0)
        return -1;
    db_release(&db);
    struct digest checksum;
    if (packed_upload(bucket, row->id, fd, &row->size_bytes, &checksum, err) < 0)
        return -1;
    TEXT_COPY(row->checksum, checksum.hex);
    return 0;
}

int upload_commit(struct db *db, struct upload *upload, struct error *err)
{
    static const char claim[] =
        "UPDATE objects SET state = 'stored', size_bytes = $2, checksum = $3"
        " WHERE id = $1 AND state = 'uploading' RETURNING 1";
    if (!upload->core)
        return db_commit(db, err);
    const struct object *row = &upload->row;
    int claimed = db_run(
        db, claim, DB_ARGS(DB_TEXT(row->id), DB_INT(row->size_bytes), DB_TEXT(row->checksum)), err);
    if (claimed == 0)
        return fail(err, 503, "unavailable", "the upload was given up while this node was lost");
    if (claimed < 0 || db_commit(db, err) < 0)
        return -1;
    set_under_way(row->id, false);
    upload->core = NULL;
    return 0;
}

void upload_end(struct upload *upload)
{
    /*
     * The row may have been collected while the bytes were still going out. And a commit that
     * failed may have taken effect. No one reads the object, so it gets no grace.
     */
    static const char doom[] =
        "INSERT INTO objects (id, node_id, state) VALUES ($1, $2, 'doomed') ON CONFLICT (id)"
        " DO UPDATE SET state = 'doomed', doomed_at = 0 WHERE objects.state <> 'stored'";
    if (!upload->core)
        return;
    const struct object *row = &upload->row;
    auto_db db = store_aside(upload->core->store);
    db_run(db, doom, DB_ARGS(DB_TEXT(row->id), DB_TEXT(row->node_id)), &(struct error){0});
    set_under_way(row->id, false);
}

int object_doom(struct db *db, const char *id, struct error *err)
{
    static const char doom[] = "UPDATE objects SET state = 'doomed', doomed_at = $2 WHERE id = $1";
    return *id ? db_run(db, doom, DB_ARGS(DB_TEXT(id), DB_INT(epoch_ms())), err) : 0;
}

int object_download(struct core *core, const char *id, int fd, int64_t max_bytes, struct error *err)
{
    struct object row;
    auto_db db = store_read(core->store);
    int found = db_get(db, &object_table, "WHERE id = $1 AND checksum <> ''", DB_ARGS(DB_TEXT(id)),
                       &row, err);
    db_release(&db);
    struct bucket *bucket = found < 0 ? NULL : ledger_bucket(core, err);
    if (!bucket)
        return -1;
    if (found && packed_download(bucket, id, row.checksum, fd, max_bytes, err) == 0)
        return 0;
    if (!found || err->status == 404)
        return fail(err, 409, OBJECT_DAMAGED, "the object %s is missing", id);
    return -1;
}

int node_is_there(struct core *core, const char *node_id, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, "SELECT 1 FROM nodes WHERE id = $1 AND " NODE_IS_PRESENT,
                  DB_ARGS(DB_TEXT(node_id)), err);
}
