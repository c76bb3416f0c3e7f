#include "backup/restore.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backup/reader.h"
#include "backup/staging.h"
#include "base/text.h"
#include "cluster/identity.h"
#include "config/settings.h"
#include "disk/sparse.h"
#include "store/copy.h"

/* A few bytes of zstd can stand for any amount, and other programs need the disk too. */
#define ROOM_MIN (64 * MIB)
#define ROOM_CHECK_BYTES (8 * MIB)
#define NS_PER_S INT64_C(1000000000)

struct restore {
    const char *folder;
    bool only_checks;
    struct reader *reader;
    struct store *store;
    json_t *files; /* by path, but for logs: "" if it has come whole, or else its problem */
    int64_t unchecked_bytes; /* written since the free room was last measured */
};

static void restore_free(struct restore *restore)
{
    reader_free(&restore->reader);
    store_close(&restore->store);
    json_decref(restore->files);
}

static int check_room(struct restore *restore, int64_t bytes, struct error *err)
{
    struct disk_space disk;
    if ((restore->unchecked_bytes += bytes) < ROOM_CHECK_BYTES)
        return 0;
    restore->unchecked_bytes = 0;
    if (dir_space(restore->folder, &disk) == 0 && disk.available < ROOM_MIN)
        return fail(err, 507, "no_capacity", "there is no room for it in %s", restore->folder);
    return 0;
}

/* Writes the member, unless it is only to be checked. */
static int unpack(struct restore *restore, const struct member *member, struct digest *ret_sum,
                  struct error *err)
{
    const char *path = PATH("%s/%s", restore->folder, member->path);
    bool writes = !restore->only_checks || member->kind == MEMBER_STORE;
    mode_t mode = member->kind == MEMBER_LAYER || member->kind == MEMBER_IMAGE ? 0400 : 0600;
    auto_fd fd = writes ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode) : -1;
    if (writes && fd < 0)
        return fail_internal(err, "create %s: %m", path);
    auto_hash hash = hash_begin();
    struct bytes block;
    off_t at;
    int more;
    while ((more = reader_read(restore->reader, &at, &block, err)) > 0) {
        content_add(&hash, member->kind, at, block);
        if (writes && check_room(restore, (int64_t)block.len, err) < 0)
            return -1;
        if (writes && sparse_write(fd, block, at) < 0)
            return fail_internal(err, "write %s: %m", path);
    }
    if (more == 0 && writes && ftruncate(fd, member->size) < 0)
        return fail_internal(err, "write %s: %m", path);
    *ret_sum = content_end(&hash, member->kind, member->size);
    return more;
}

/* The daemon makes paths of these, and removes what is there. */
static int check_ids(struct db *db, struct error *err)
{
    static const char *const columns[][2] = {
        {"sessions", "id"},
        {"layers", "id"},
        {"layers", "file"},
        {"images", "digest"},
        {"image_names", "digest"},
        {"sandboxes", "id"},
        {"sandboxes", "session_id"},
        {"sandboxes", "image_digest"},
        {"snapshots", "image_digest"},
    };
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        const char *table = columns[i][0], *column = columns[i][1];
        const char *query =
            PATH("SELECT 1 FROM %s WHERE typeof(%s) <> 'text' OR %s GLOB '*[^a-z0-9_]*'", table,
                 column, column);
        int found = db_run(db, query, DB_NO_ARGS, err);
        if (found != 0)
            return found < 0 ? -1
                             : fail_input(err, "its store has a malformed %s.%s", table, column);
    }
    return 0;
}

static int open_store(struct restore *restore, struct error *err)
{
    static const char running[] =
        "SELECT 1 FROM sessions WHERE CAST(stopped_at AS BIGINT) <= 0 OR stopped_at IS NULL"
        " UNION ALL SELECT 1 FROM attachments";
    const char *path = PATH("%s/" STORE_FILE, restore->folder);
    if (store_vet(path, err) < 0 || !(restore->store = store_open(path, err)))
        return -1;
    auto_db db = store_read(restore->store);
    int found = check_ids(db, err) < 0 ? -1 : db_run(db, running, DB_NO_ARGS, err);
    return found > 0 ? fail_input(err, "its store has a session that has not ended") : found;
}

/* Also finds what a layer must be like. */
static int check_named(struct restore *restore, const struct member *member,
                       struct layer *ret_layer, struct error *err)
{
    if (member->kind == MEMBER_FILE)
        return 0;
    struct db_values id = DB_ARGS(DB_TEXT(member->id));
    auto_db db = store_read(restore->store);
    int found = member->kind == MEMBER_LAYER
                    ? db_get(db, &layer_table, "WHERE file = $1", id, ret_layer, err)
                : member->kind == MEMBER_IMAGE
                    ? db_run(db, "SELECT 1 FROM images WHERE digest = $1", id, err)
                    : db_run(db, "SELECT 1 FROM sessions WHERE id = $1", id, err);
    return found == 0 ? fail_input(err, "its store does not know %s", member->path) : MIN(found, 0);
}

static int make_folder(const struct restore *restore, const char *name, struct error *err)
{
    const char *path = PATH("%s/%s", restore->folder, name);
    if (!restore->only_checks && mkdir(path, 0700) < 0 && errno != EEXIST)
        return fail_internal(err, "create %s: %m", path);
    return 0;
}

/* Returns the member's problem, or "". */
static const char *judge(const struct restore *restore, const struct member *member,
                         const struct layer *layer, const struct digest *sum)
{
    const char *path = PATH("%s/%s", restore->folder, member->path);
    const char *wanted = member->kind == MEMBER_IMAGE ? member->id : layer->checksum;
    if (text_equal(member->path, KEY_FILE) && member->size != KEY_SIZE)
        return "it is cut short";
    if (*wanted && !text_equal(wanted, sum->hex)) {
        /* Nothing checks an image at a start, and its hash names templates that homes share. */
        if (member->kind == MEMBER_IMAGE)
            unlink(path);
        return "its checksum is wrong";
    }
    /* With the time that its row has, a layer is not read again at its first start. */
    struct timespec time = {layer->mtime_ns / NS_PER_S, layer->mtime_ns % NS_PER_S};
    if (*layer->checksum && !restore->only_checks)
        utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0);
    return "";
}

static int take_member(struct restore *restore, const struct member *member, struct error *err)
{
    struct layer layer = {0};
    struct digest sum;
    if (member->kind == MEMBER_FOLDER)
        return 0;
    if (json_object_get(restore->files, member->path))
        return fail_input(err, "it has %s twice", member->path);
    if (member->kind != MEMBER_STORE && !restore->store)
        return fail_input(err, "it does not begin with its store");
    if (member->kind != MEMBER_STORE && check_named(restore, member, &layer, err) < 0)
        return -1;
    if (member->kind == MEMBER_SESSION)
        return make_folder(restore, member->path, err);
    if (unpack(restore, member, &sum, err) < 0)
        return -1;
    if (member->kind != MEMBER_LOG)
        json_put_text(restore->files, member->path, judge(restore, member, &layer, &sum));
    return member->kind == MEMBER_STORE ? open_store(restore, err) : 0;
}

/* `excused` has the paths of the files that were damaged already in the original, or is NULL. */
static int check_whole(const struct restore *restore, const char *path, const json_t *excused,
                       struct error *err)
{
    const json_t *problem = json_object_get(restore->files, path);
    if ((problem && json_string_length(problem) == 0) || json_object_get(excused, path))
        return 0;
    return problem ? fail_input(err, "its %s is damaged: %s", path, json_string_value(problem))
                   : fail_input(err, "it lacks %s", path);
}

static int check_complete(const struct restore *restore, const json_t *warnings, struct error *err)
{
    static const struct db_column column = {"path", DB_LONG_TEXT, 0, sizeof(char *)};
    static const struct db_table disks = {
        "(SELECT 'layers/' || file || '.qcow2' AS path FROM layers"
        " UNION ALL SELECT 'images/' || digest || '.sqfs' FROM images) AS disks",
        sizeof(char *), &column, 1};
    if (check_whole(restore, STORE_FILE, NULL, err) < 0 ||
        check_whole(restore, KEY_FILE, NULL, err) < 0)
        return -1;
    auto_json *excused = must(json_object());
    for (size_t i = 0; i < json_array_size(warnings); i++)
        json_object_set_new(excused, json_text_at(json_array_get(warnings, i), "name"),
                            json_true());
    auto_rows paths = {0};
    auto_db db = store_read(restore->store);
    if (db_list(db, &disks, "", DB_NO_ARGS, &paths, err) < 0)
        return -1;
    for (size_t i = 0; i < paths.count; i++)
        if (check_whole(restore, *(char **)db_rows_at(&paths, i), excused, err) < 0)
            return -1;
    return 0;
}

/* Or the daemon's first chore would be to delete what an old backup was restored for. */
static int put_off_expiry(struct store *store, int64_t taken_at, struct error *err)
{
    static const char update[] = "UPDATE snapshots SET expires_at = expires_at + $1"
                                 " WHERE status = 'created' AND expires_at > 0";
    auto_db db = store_begin(store, err);
    if (!db || db_run(db, update, DB_ARGS(DB_INT(MAX(0, epoch_ms() - taken_at))), err) < 0)
        return -1;
    return db_commit(db, err);
}

static json_t *unpack_all(const char *folder, bool only_checks, archive_source *source,
                          void *context, struct error *err)
{
    CLEANUP(restore_free) struct restore restore = {folder, only_checks};
    restore.files = must(json_object());
    if (!(restore.reader = reader_new(source, context, err)))
        return NULL;
    for (const char *const *name = home_folders; *name; name++)
        if (make_folder(&restore, *name, err) < 0)
            return NULL;
    struct member member;
    for (int more; (more = reader_next(restore.reader, &member, err)) != 0;)
        if (more < 0 || take_member(&restore, &member, err) < 0)
            return NULL;
    auto_json *summary = reader_summary(restore.reader);
    if (check_complete(&restore, json_object_get(summary, "warnings"), err) < 0 ||
        put_off_expiry(restore.store, json_int_at(summary, "createdAt"), err) < 0)
        return NULL;
    return TAKE(summary);
}

/* A node would never open the store that a backup brings. Wrong settings are a daemon's to tell. */
static int check_is_no_node(const struct home *home, struct error *err)
{
    struct settings settings;
    if (!file_exists(HOME_NODE_ID(home)) &&
        (settings_load(home, &settings, &(struct error){0}) < 0 || !*settings.database))
        return 0;
    return fail(err, 409, "conflict",
                "%s is the home of a cluster's node; restore into another home and use `sandlot "
                "migrate`, or bring back a cluster's database and bucket as docs/backup.md says",
                home->state);
}

json_t *restore_home(const struct home *home, archive_source *source, void *context,
                     struct error *err)
{
    auto_staging staging = STAGING_INIT;
    if (check_is_no_node(home, err) < 0 || staging_begin(home, &staging, err) < 0)
        return NULL;
    auto_json *summary = unpack_all(staging.folder, false, source, context, err);
    int set_aside = summary ? staging_commit(&staging, err) : -1;
    if (set_aside < 0)
        return NULL;
    json_object_del(summary, "settingsFile");
    if (set_aside)
        json_put_text(summary, "settingsFile", PATH("%s/" SETTINGS_SET_ASIDE, home->state));
    return TAKE(summary);
}

json_t *restore_check(const char *scratch, archive_source *source, void *context, struct error *err)
{
    char folder[PATH_MAX];
    path_format(folder, "%s/sandlot-check-XXXXXX", scratch);
    if (!mkdtemp(folder)) {
        error_set(err, 500, "internal", "create a folder in %s: %m", scratch);
        return NULL;
    }
    json_t *summary = unpack_all(folder, true, source, context, err);
    dir_remove(folder);
    return summary;
}
