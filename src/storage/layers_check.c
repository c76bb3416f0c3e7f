#include "storage/layers_check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "disk/hash.h"
#include "storage/layers_tool.h"
#include "storage/replica_fetch.h"

#define WHOLE_NAMED_MAX 3

int layer_describe(struct core *core, struct layer *layer, bool with_checksum, struct error *err)
{
    const char *path = HOME_LAYER(&core->host.home, layer->file);
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct digest checksum;
    if (fd < 0 || fstat(fd, &status) < 0 || (with_checksum && checksum_file(fd, &checksum) < 0))
        return errno == ENOENT ? fail(err, 409, LAYER_DAMAGED, "it is missing")
               : errno == EIO  ? fail(err, 409, LAYER_DAMAGED, "it cannot be read: %m")
                               : fail_internal(err, "read %s: %m", path);
    layer->size_bytes = status.st_blocks * 512;
    layer->file_bytes = status.st_size;
    layer->mtime_ns = status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec;
    if (with_checksum)
        TEXT_COPY(layer->checksum, checksum.hex);
    return 0;
}

static int check_structure(struct core *core, struct layer *layer, struct error *err)
{
    if (run_check_structure(core, layer, err) == 0)
        return 0;
    if (err->status == 400)
        err->status = 409;
    return -1;
}

/* Fails with 409 if the file is damaged. `found` begins as a copy of the row. */
static int compare(struct core *core, const struct layer *row, enum check_depth depth,
                   struct layer *found, struct error *err)
{
    /* Its copy has been made whole, so what is still wrong with it is wrong on every node. */
    if (*row->object)
        return depth < CHECK_ALL && !*row->damage ? 0 : check_structure(core, found, err);
    if (layer_describe(core, found, false, err) < 0)
        return -1;
    if (row->file_bytes && found->file_bytes != row->file_bytes)
        return fail(err, 409, LAYER_DAMAGED, "it has %" PRId64 " bytes, and should have %" PRId64,
                    found->file_bytes, row->file_bytes);
    bool suspect = *row->damage || found->mtime_ns != row->mtime_ns;
    if ((depth >= CHECK_CONTENT || (suspect && *row->checksum)) &&
        layer_describe(core, found, true, err) < 0)
        return -1;
    if (*row->checksum && !text_equal(found->checksum, row->checksum))
        return fail(err, 409, LAYER_DAMAGED, "its checksum is wrong");
    /* A checksum that is right does not say that the file was well-formed when it was taken. */
    if (depth < CHECK_ALL && !*row->damage && (!suspect || *row->checksum))
        return 0;
    return check_structure(core, found, err);
}

/* Sets or clears layer->damage, and fills in what the row lacks. */
static int examine(struct core *core, struct layer *layer, enum check_depth depth,
                   struct error *err)
{
    struct layer found = *layer;
    if (compare(core, layer, depth, &found, err) == 0) {
        *found.damage = '\0';
        *layer = found;
    } else if (err->status == 409) {
        TEXT_COPY(layer->damage, err->message);
        text_make_printable(layer->damage);
    } else {
        return -1;
    }
    return 0;
}

/* A failure loses nothing: the file is only examined again. */
static void store_findings(struct core *core, const struct layer *layer)
{
    /* A check that ran beside this one may have stored the first checksum. */
    static const char update[] =
        "UPDATE layers SET size_bytes = $2, file_bytes = $3, mtime_ns = $4, damage = $5,"
        " checksum = CASE checksum WHEN '' THEN $6 ELSE checksum END WHERE file = $1";
    struct error err;
    auto_db db = store_begin(core->store, &err);
    if (!db ||
        db_run(db, update,
               DB_ARGS(DB_TEXT(layer->file), DB_INT(layer->size_bytes), DB_INT(layer->file_bytes),
                       DB_INT(layer->mtime_ns), DB_TEXT(layer->damage), DB_TEXT(layer->checksum)),
               &err) < 0 ||
        db_commit(db, &err) < 0)
        log_line("cannot record the state of the layer %s: %s", layer->file, err.message);
}

int layer_check_and_mark(struct core *core, struct layer *layer, struct error *err)
{
    struct layer found = *layer;
    if (examine(core, &found, CHECK_ALL, err) < 0)
        return -1;
    if (!text_equal(layer->damage, found.damage)) {
        TEXT_COPY(layer->damage, found.damage);
        store_findings(core, layer);
    }
    return 0;
}

/* Names the newest snapshots of the same sandboxes that stand on no layer known to be damaged. */
static int fail_damaged(struct core *core, const struct layer *layer, const struct layer *top,
                        struct error *err)
{
    static const char whole[] =
        "WHERE status = 'created' AND sandbox_id <> '' AND sandbox_id IN ($2, $3)"
        " AND layer_id NOT IN (WITH RECURSIVE above (id) AS"
        "   (SELECT id FROM layers WHERE id = $1 OR damage <> '' UNION"
        "    SELECT layers.id FROM layers JOIN above ON parent_id = above.id) SELECT id FROM above)"
        " ORDER BY created_at DESC LIMIT $4";
    auto_rows snapshots = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &snapshot_table, whole,
                DB_ARGS(DB_TEXT(layer->id), DB_TEXT(layer->sandbox_id), DB_TEXT(top->sandbox_id),
                        DB_INT(WHOLE_NAMED_MAX)),
                &snapshots, err) < 0)
        return -1;
    auto_buf advice = {0};
    for (size_t i = 0; i < snapshots.count; i++)
        buf_printf(&advice, "%s%s",
                   i > 0 ? ", " : ", or go back to a snapshot that is still whole: ",
                   ((const struct snapshot *)db_rows_at(&snapshots, i))->id);
    if (snapshots.count == 0 && *top->sandbox_id)
        buf_add_text(&advice, "; every snapshot of this sandbox needs it");
    return fail(err, 409, LAYER_DAMAGED,
                "the layer layers/%s.qcow2 is damaged: %s. Restore that file from a backup%s",
                layer->file, layer->damage, buf_text(&advice));
}

static int examine_all(struct core *core, struct layer *layers, size_t count,
                       enum check_depth depth, struct error *err)
{
    for (struct layer *layer = layers; layer < layers + count; layer++) {
        struct layer before = *layer;
        if (examine(core, layer, depth, err) < 0)
            return -1;
        if (layer->mtime_ns != before.mtime_ns || !text_equal(layer->damage, before.damage) ||
            !text_equal(layer->checksum, before.checksum))
            store_findings(core, layer);
        if (*layer->damage && !*before.damage)
            log_line("the layer %s is damaged: %s", layer->file, layer->damage);
        if (*layer->damage)
            return fail_damaged(core, layer, &layers[count - 1], err);
    }
    return 0;
}

int layers_check(struct core *core, struct layer *layers, size_t count, enum check_depth depth,
                 struct error *err)
{
    if (fetch_layers(core, layers, count, depth >= CHECK_CONTENT, err) < 0)
        return -1;
    return examine_all(core, layers, count, depth, err);
}

int layers_check_unchanged(struct core *core, struct layer *layers, size_t count, struct error *err)
{
    int fetched = fetch_layers(core, layers, count, false, err);
    if (fetched > 0)
        return fail(err, 503, "unavailable", "a layer was damaged while it was read; try again");
    return fetched < 0 ? -1 : examine_all(core, layers, count, CHECK_QUICK, err);
}

const char *image_file_problem(const struct core *core, const char *digest)
{
    struct digest found;
    if (digest_of_file(HOME_IMAGE(&core->host.home, digest), &found) < 0)
        return errno == ENOENT ? "it is missing" : "it cannot be read";
    return text_equal(found.hex, digest) ? NULL : "its checksum is wrong";
}
