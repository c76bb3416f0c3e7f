#include "backup/backup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backup/moment.h"
#include "backup/writer.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/layers_tool.h"

/* As much of a command's record as is written after its output. */
#define HEAD_BYTES 16

struct backup {
    struct core *core;
    struct db *db; /* of the moment's copy */
    struct writer *writer;
    json_t *warnings;
    uint8_t *block;
};

/* One file on its way into the backup. */
struct source {
    int fd;
    enum member_kind kind;
    const char *path;    /* in the home */
    const char *problem; /* with a layer or an image, which is saved as far as it can be read */
    struct digest sum;
    uint8_t head[HEAD_BYTES];
    size_t head_len;
};

static bool is_disk(const struct source *source)
{
    return source->kind == MEMBER_LAYER || source->kind == MEMBER_IMAGE;
}

/* Small holes are passed over in a large file, which bounds the count. */
static int find_extents(int fd, int64_t size, struct buf *into)
{
    struct sparse_file file = {.fd = fd};
    int64_t hole_min = size / EXTENTS_MAX + 1;
    struct extent data, *last = NULL;
    int found;
    while ((found = sparse_find(&file, (struct extent){last ? last->end : 0, size}, &data)) > 0) {
        data.start -= data.start % BACKUP_BLOCK;
        data.end = MIN(roundup(data.end, BACKUP_BLOCK), size);
        if (last && data.start - last->end < hole_min) {
            last->end = data.end;
            continue;
        }
        buf_add(into, &data, sizeof data);
        last = (struct extent *)(into->data + into->len) - 1;
    }
    return found;
}

static int read_block(struct backup *backup, struct source *source, off_t at, size_t len,
                      struct error *err)
{
    ssize_t n = pread(source->fd, backup->block, len, at);
    if (n == (ssize_t)len) {
        if (at == 0)
            memcpy(backup->block, source->head, MIN(source->head_len, len));
        return 0;
    }
    if (!is_disk(source) || (n < 0 && errno != EIO))
        return n < 0 ? fail_internal(err, "read %s: %m", source->path)
                     : fail_internal(err, "%s shrank while it was being read", source->path);
    source->problem = "a part of it cannot be read";
    memset(backup->block, 0, len);
    return 0;
}

static int add_open_file(struct backup *backup, struct source *source, struct error *err)
{
    /* Before the size, or a command might be said to have exited, and lack its last output. */
    ssize_t head_len =
        source->kind == MEMBER_LOG ? pread(source->fd, source->head, HEAD_BYTES, 0) : 0;
    source->head_len = (size_t)MAX(head_len, 0);
    struct stat status;
    auto_buf extents = {0};
    if (fstat(source->fd, &status) < 0 ||
        (source->kind == MEMBER_LAYER && find_extents(source->fd, status.st_size, &extents) < 0))
        return fail_internal(err, "read %s: %m", source->path);
    if (source->kind != MEMBER_LAYER)
        buf_add(&extents, &(struct extent){0, status.st_size}, sizeof(struct extent));
    struct file_shape shape = {status.st_size, status.st_mtime, (struct extent *)extents.data,
                               extents.len / sizeof(struct extent)};
    if (writer_begin_file(backup->writer, source->path, &shape, err) < 0)
        return -1;

    auto_hash hash = hash_begin();
    for (size_t i = 0; i < shape.count; i++) {
        const struct extent *extent = &shape.extents[i];
        for (off_t at = extent->start; at < extent->end; at += BACKUP_BLOCK) {
            struct bytes block =
                bytes_of(backup->block, (size_t)MIN(BACKUP_BLOCK, extent->end - at));
            if (disk_job_may_go_on(backup->core, false, err) < 0 ||
                read_block(backup, source, at, block.len, err) < 0 ||
                writer_put(backup->writer, block, err) < 0)
                return -1;
            content_add(&hash, source->kind, at, block);
        }
    }
    source->sum = content_end(&hash, source->kind, shape.size);
    return 0;
}

/* Returns 0 if there is no such file in `folder`, and else 1. */
static int add_file(struct backup *backup, const char *folder, struct source *source,
                    struct error *err)
{
    auto_fd fd = open(PATH("%s/%s", folder, source->path), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_internal(err, "open %s: %m", source->path);
    source->fd = fd;
    return add_open_file(backup, source, err) < 0 ? -1 : 1;
}

static int add_from_home(struct backup *backup, struct source *source, struct error *err)
{
    return add_file(backup, backup->core->host.home.state, source, err);
}

/* The backup gets a checksum of its own, which must not come to vouch for damage. */
static int add_disk(struct backup *backup, struct source *source, const char *sum,
                    struct error *err)
{
    int found = add_from_home(backup, source, err);
    if (found < 0)
        return -1;
    if (!found)
        source->problem = "it is missing";
    else if (!source->problem && *sum && !text_equal(source->sum.hex, sum))
        source->problem = "its checksum is wrong";
    if (source->problem)
        json_array_append_new(backup->warnings,
                              warning_new(source->kind == MEMBER_LAYER ? "layer" : "image",
                                          source->path, source->problem));
    return 0;
}

static int add_layers(struct backup *backup, struct error *err)
{
    struct layer layer = {0};
    int found;
    while ((found = db_get(backup->db, &layer_table, "WHERE id > $1 ORDER BY id",
                           DB_ARGS(DB_TEXT(layer.id)), &layer, err)) > 0) {
        struct source source = {.kind = MEMBER_LAYER, .path = PATH("layers/%s.qcow2", layer.file)};
        if (add_disk(backup, &source, layer.checksum, err) < 0)
            return -1;
    }
    return found;
}

static int add_images(struct backup *backup, struct error *err)
{
    auto_image image = {0};
    int found;
    while ((found = db_get(backup->db, &image_table, "WHERE digest > $1 ORDER BY digest",
                           DB_ARGS(DB_TEXT(image.digest)), &image, err)) > 0) {
        struct source source = {.kind = MEMBER_IMAGE, .path = PATH("images/%s.sqfs", image.digest)};
        if (add_disk(backup, &source, image.digest, err) < 0)
            return -1;
    }
    return found;
}

/* Nothing holds logs, so those of a sandbox that has been deleted since are gone. */
static int add_logs(struct backup *backup, const char *session_id, struct error *err)
{
    auto_strings names = {0};
    const char *folder = HOME_SESSION(&backup->core->host.home, session_id);
    if (dir_list(folder, &names) < 0)
        return errno == ENOENT ? 0 : fail_internal(err, "list %s: %m", folder);
    if (writer_add_folder(backup->writer, PATH("sessions/%s/", session_id), err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *path = PATH("sessions/%s/%s", session_id, names.items[i]);
        if (is_session_log(names.items[i]) &&
            add_from_home(backup, &(struct source){.kind = MEMBER_LOG, .path = path}, err) < 0)
            return -1;
    }
    return 0;
}

static int add_sessions(struct backup *backup, struct error *err)
{
    auto_session session = {0};
    int found;
    while (
        (found = db_get(backup->db, &session_table, "WHERE id > $1 AND logs_gone = 0 ORDER BY id",
                        DB_ARGS(DB_TEXT(session.id)), &session, err)) > 0)
        if (add_logs(backup, session.id, err) < 0)
            return -1;
    return found;
}

static int add_top(struct backup *backup, const struct moment *moment, struct error *err)
{
    struct source store = {.kind = MEMBER_STORE, .path = STORE_FILE};
    if (writer_add_folder(backup->writer, "", err) < 0)
        return -1;
    int found = add_file(backup, moment->folder, &store, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_internal(err, "%s has been removed", moment->folder);

    /* From memory, since that is the key that the store's secrets are sealed with. */
    struct file_shape key = {KEY_SIZE, time(NULL), &(struct extent){0, KEY_SIZE}, 1};
    if (writer_begin_file(backup->writer, KEY_FILE, &key, err) < 0 ||
        writer_put(backup->writer, bytes_of(backup->core->key, KEY_SIZE), err) < 0)
        return -1;
    for (const struct home_file *file = home_files; file->name; file++)
        if (!text_equal(file->name, KEY_FILE) &&
            add_from_home(backup, &(struct source){.kind = MEMBER_FILE, .path = file->name}, err) <
                0)
            return -1;
    for (const char *const *folder = home_folders; *folder; folder++)
        if (writer_add_folder(backup->writer, PATH("%s/", *folder), err) < 0)
            return -1;
    return 0;
}

static json_t *describe(struct db *db, int64_t time, struct error *err)
{
    static const char *const counts[][2] = {
        {"sandboxes", "SELECT COUNT(*) FROM sandboxes WHERE awaits_source = 0"},
        {"snapshots", "SELECT COUNT(*) FROM snapshots WHERE status = 'created'"},
        {"drives", "SELECT COUNT(*) FROM drives"},
        {"images", "SELECT COUNT(*) FROM images"},
        {"homeBytes", "SELECT SUM(size_bytes) FROM (SELECT size_bytes FROM stored"
                      " UNION ALL SELECT size_bytes FROM images) AS files"},
    };
    auto_json *manifest = JSON("{si ss sI}", "sandlotBackup", BACKUP_FORMAT, "release",
                               SANDLOT_VERSION, "createdAt", (json_int_t)time);
    for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
        int64_t count;
        if (db_number(db, counts[i][1], DB_NO_ARGS, &count, err) < 0)
            return NULL;
        json_put_int(manifest, counts[i][0], count);
    }
    return TAKE(manifest);
}

static void log_warnings(const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        auto_buf line = {0};
        warning_format(json_array_get(warnings, i), &line);
        log_line("a backup has a warning for %s", line.data);
    }
}

int backup_write(struct core *core, archive_sink *sink, void *context, struct error *err)
{
    auto_json *warnings = must(json_array());
    auto_moment moment = {0};
    if (moment_take(core, warnings, &moment, err) < 0)
        return -1;
    auto_db db = store_read(moment.store);
    auto_json *manifest = describe(db, moment.time, err);
    auto_writer writer = manifest ? writer_new(sink, context, manifest, err) : NULL;
    auto_free uint8_t *block = must(malloc(BACKUP_BLOCK));
    struct backup backup = {core, db, writer, warnings, block};
    /* What has no hold goes first. */
    if (!writer || add_top(&backup, &moment, err) < 0 || add_sessions(&backup, err) < 0 ||
        add_images(&backup, err) < 0 || add_layers(&backup, err) < 0)
        return -1;
    log_warnings(warnings);
    auto_json *report = JSON("{sO}", "warnings", warnings);
    return writer_finish(writer, report, err);
}
