#include "storage/images.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/layers_check.h"
#include "storage/replica_fetch.h"
#include "storage/replica_ledger.h"
#include "storage/replica_uploads.h"

#define CONFIG_MAX MIB
#define BLOCK 4096
#define CHORE_PERIOD_MS 2000
#define UNUSED                                                                                     \
    "WHERE (node_id = $1 OR " NODE_IS_ABSENT ")"                                                   \
    " AND NOT EXISTS (SELECT 1 FROM image_names n WHERE n.digest = images.digest)"                 \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE image_digest = images.digest)"                 \
    " AND NOT EXISTS (SELECT 1 FROM snapshots WHERE image_digest = images.digest"                  \
    "  AND status = 'created')"

/* Taken after the store's writer, never before. */
static pthread_mutex_t uses_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *uses; /* counts by digest */

static void count_use(const char *digest, int change)
{
    HOLD(&uses_lock);
    if (!uses)
        uses = json_object();
    int64_t count = json_int_at(uses, digest) + change;
    if (count > 0)
        json_put_int(uses, digest, count);
    else
        json_object_del(uses, digest);
}

/* Before the row is read or written, so that a collection is either over or passes it by. */
static void hold(struct core *core, const char *digest, struct image_use *use)
{
    image_use_end(use);
    use->core = core;
    TEXT_COPY(use->row.digest, digest);
    count_use(use->row.digest, 1);
}

void image_use_end(struct image_use *use)
{
    if (use->core)
        count_use(use->row.digest, -1);
    image_free(&use->row);
    *use = (struct image_use){0};
}

int image_use_begin(struct core *core, const char *digest, struct image_use *ret, struct error *err)
{
    hold(core, digest, ret);
    auto_image row = {0};
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &image_table, digest, &row, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_missing(err, "the image %.64s has been removed", digest);
    ret->row = row;
    row.config = NULL;
    return 0;
}

int image_check_exists(struct db *db, const char *digest, struct error *err)
{
    int found = db_run(db, "SELECT 1 FROM images WHERE digest = $1", DB_ARGS(DB_TEXT(digest)), err);
    if (found == 0)
        return fail(err, 409, "image_removed", "the image %.64s has just been removed", digest);
    return MIN(found, 0);
}

json_t *image_read_config(struct core *core, const char *digest, struct error *err)
{
    auto_image_use image = {0};
    json_t *config =
        image_use_begin(core, digest, &image, err) < 0 ? NULL : row_json(image.row.config);
    if (!config)
        error_set(err, 500, "internal", "the store has no config for the image %s", digest);
    return config;
}

int image_draft(struct core *core, struct error *err)
{
    const char *folder = HOME_IMAGES(&core->host.home);
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return fd < 0 ? fail_internal(err, "create a file in %s: %m", folder) : fd;
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_id(const json_t *value)
{
    return json_is_integer(value) && (uint64_t)json_integer_value(value) < UINT32_MAX;
}

static bool is_valid_config(const json_t *config)
{
    const char *name;
    json_t *env = json_object_get(config, "env"), *value;
    json_object_foreach (env, name, value)
        if (!*name || strchr(name, '=') || !is_text(value))
            return false;
    return json_is_object(env) && is_text(json_object_get(config, "user")) &&
           is_text(json_object_get(config, "home")) && is_text(json_object_get(config, "cwd")) &&
           *json_text_at(config, "cwd") == '/' && is_id(json_object_get(config, "uid")) &&
           is_id(json_object_get(config, "gid")) && json_dumpb(config, NULL, 0, 0) <= CONFIG_MAX;
}

/*
 * Ends the file with a block that names the config, which SquashFS ignores. Without it two images
 * that differ only in ENV would have one hash, and the first to come would set the other's.
 */
static int bind_config(int draft, const json_t *config)
{
    auto_free char *text = must(json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS));
    char wanted[BLOCK] = {0}, last[BLOCK];
    snprintf(wanted, BLOCK, "sandlot config sha256:%s\n", digest_of(bytes_of_text(text)).hex);
    off_t size = lseek(draft, 0, SEEK_END);
    if (size < 0)
        return -1;
    if (pread(draft, last, BLOCK, size - BLOCK) == BLOCK && memcmp(last, wanted, BLOCK) == 0)
        return 0;
    return io_write_at(draft, bytes_of(wanted, BLOCK), roundup(size, BLOCK));
}

/* The digest is held. A file that is there already stays, unless it is damaged. */
static int put_in_place(const struct core *core, const char *from, const char *digest,
                        struct error *err)
{
    const char *to = HOME_IMAGE(&core->host.home, digest);
    if (file_exists(to) && image_file_problem(core, digest))
        unlink(to);
    if (chmod(from, 0400) < 0 || file_sync(from) < 0 ||
        (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) < 0 && errno != EEXIST) ||
        file_sync_parent(to) < 0)
        return fail_internal(err, "save %s: %m", to);
    return 0;
}

/* Only a default image lacks that block, and one may come back in a snapshot's export. */
static int use_if_default(struct core *core, const char *path, const json_t *config,
                          struct image_use *ret, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &image_table, "WHERE name = $1", DB_ARGS(DB_TEXT(DEFAULT_IMAGE_NAME)), &rows,
                err) < 0)
        return -1;
    db_release(&db);
    struct digest digest = {0};
    for (size_t i = 0; i < rows.count; i++) {
        const struct image *row = db_rows_at(&rows, i);
        auto_json *known = row_json(row->config);
        if (json_equal(known, config) && (*digest.hex || digest_of_file(path, &digest) == 0) &&
            text_equal(digest.hex, row->digest))
            return image_use_begin(core, row->digest, ret, err) == 0;
    }
    return 0;
}

/* The file is in place and held. */
static int add_row(struct image_use *image, const char *name, const json_t *config,
                   bool is_imported, struct error *err)
{
    struct image *row = &image->row;
    struct stat status;
    const char *path = HOME_IMAGE(&image->core->host.home, row->digest);
    if (stat(path, &status) < 0)
        return fail_internal(err, "find %s: %m", path);
    TEXT_COPY(row->name, name);
    row_set_json(&row->config, config);
    TEXT_COPY(row->node_id, image->core->node_id);
    row->is_imported = is_imported;
    row->size_bytes = status.st_size;
    row->created_at = epoch_ms();
    auto_db db = store_begin(image->core->store, err);
    int found = db ? db_run(db, "SELECT 1 FROM images WHERE digest = $1",
                            DB_ARGS(DB_TEXT(row->digest)), err)
                   : -1;
    if (found < 0)
        return -1;
    /* The same bytes may have come in an import before they were made here, or to another node. */
    static const char renew[] =
        "UPDATE images SET is_imported = is_imported * $2, node_id = $3 WHERE digest = $1";
    int stored =
        found
            ? db_run(db, renew,
                     DB_ARGS(DB_TEXT(row->digest), DB_INT(is_imported), DB_TEXT(row->node_id)), err)
            : db_insert(db, &image_table, row, err);
    if (stored < 0 || db_commit(db, err) < 0)
        return -1;
    if (in_cluster(image->core))
        uploads_request();
    return 0;
}

static int install(struct core *core, int draft, const json_t *config, bool is_imported,
                   struct image_use *ret, struct error *err)
{
    char magic[4];
    if (pread(draft, magic, sizeof magic, 0) != sizeof magic || memcmp(magic, "hsqs", 4) != 0)
        return fail_input(err, "the image is not a SquashFS file");
    if (!is_valid_config(config))
        return fail_input(err, "the image has no valid user, uid, gid, home, cwd and env");
    const char *from = PATH("/proc/self/fd/%d", draft);
    int known = use_if_default(core, from, config, ret, err);
    if (known != 0)
        return known < 0 ? -1 : put_in_place(core, from, ret->row.digest, err);

    struct digest digest;
    if (bind_config(draft, config) < 0 || digest_of_file(from, &digest) < 0)
        return fail_internal(err, "finish the image: %m");
    hold(core, digest.hex, ret);
    return put_in_place(core, from, digest.hex, err) < 0
               ? -1
               : add_row(ret, "", config, is_imported, err);
}

int image_install_imported(struct core *core, int draft, const json_t *config,
                           struct image_use *ret, struct error *err)
{
    return install(core, draft, config, true, ret, err);
}

void image_output_begin(const struct core *core, struct image_output *ret)
{
    char name[ID_SIZE];
    id_generate("draft_", name);
    path_format(ret->path, "%s/%s", HOME_IMAGES(&core->host.home), name);
    ret->options = (struct oci_options){
        .output_path = ret->path,
        .size_limit = core->host.settings.image_size_limit,
        .uid_base = (uid_t)core->host.settings.jail_uid_base,
    };
}

void image_output_end(struct image_output *output)
{
    if (*output->path)
        unlink(output->path);
}

int image_install_output(struct core *core, const struct image_output *output, const json_t *config,
                         struct image_use *ret, struct error *err)
{
    auto_fd draft = open(output->path, O_RDWR | O_CLOEXEC);
    return draft < 0 ? fail_internal(err, "open %s: %m", output->path)
                     : install(core, draft, config, false, ret, err);
}

int image_install_asset(struct core *core, const struct asset *built, struct image_use *ret,
                        struct error *err)
{
    auto_json *config = json_read_file(PATH("%s/config.json", built->dir));
    if (!is_valid_config(config))
        return fail_internal(err, "%s is damaged, and safe to delete", built->dir);
    hold(core, built->digest.hex, ret);
    if (asset_install_image(&core->host.home, built, err) < 0)
        return -1;
    return add_row(ret, DEFAULT_IMAGE_NAME, config, false, err);
}

/* Two copies from the cache would share their draft. */
static pthread_mutex_t mending = PTHREAD_MUTEX_INITIALIZER;

/* Spares a download, and never builds. */
static void take_if_cached(const struct image_use *image)
{
    const struct host *host = &image->core->host;
    if (!text_equal(image->row.name, DEFAULT_IMAGE_NAME) ||
        file_exists(HOME_IMAGE(&host->home, image->row.digest)) ||
        !asset_default_image_is_cached(&host->home))
        return;
    HOLD(&mending);
    struct asset built;
    struct error ignored;
    if (asset_default_image(&host->home, &host->settings, &built, &ignored) == 0 &&
        text_equal(built.digest.hex, image->row.digest))
        asset_install_image(&host->home, &built, &ignored);
}

/* Returns 1 if it is stored, and so its copy is whole. */
static int fetch(const struct image_use *image, bool reads_all, struct error *err)
{
    struct core *core = image->core;
    if (!in_cluster(core))
        return 0;
    take_if_cached(image);
    int64_t since = monotonic_ms();
    auto_image_use again = {0};
    const struct image *row = &image->row;
    for (; fetch_image(core, row, reads_all, err) < 0; row = &again.row)
        if (!fetch_await_upload(core, since, err) ||
            image_use_begin(core, image->row.digest, &again, err) < 0)
            return -1;
    return *row->object != '\0';
}

int image_check_file(const struct image_use *image, struct error *err)
{
    int is_whole = fetch(image, true, err);
    const char *problem = is_whole ? NULL : image_file_problem(image->core, image->row.digest);
    if (problem)
        return fail(err, 409, IMAGE_DAMAGED, "the image images/%s.sqfs is damaged: %s",
                    image->row.digest, problem);
    return MIN(is_whole, 0);
}

int image_ensure_file(const struct image_use *image, struct error *err)
{
    if (fetch(image, false, err) < 0)
        return -1;
    const struct host *host = &image->core->host;
    const char *path = HOME_IMAGE(&host->home, image->row.digest);
    if (file_exists(path))
        return 0;
    if (!text_equal(image->row.name, DEFAULT_IMAGE_NAME))
        return fail_internal(err, "the image's file %s is missing; pull or import the image again",
                             path);
    HOLD(&mending);
    struct asset built;
    if (asset_default_image(&host->home, &host->settings, &built, err) < 0)
        return fail_context(err, "the default image's file %s is missing", path);
    if (!text_equal(built.digest.hex, image->row.digest))
        return fail_internal(
            err,
            "the default image's file %s is missing, and the cache has another edition. Put the file back; or, for new sandboxes, run `sandlot image update`",
            path);
    log_line("%s is missing, and is taken from the cache again", path);
    return asset_install_image(&host->home, &built, err);
}

static bool is_held(const char *digest)
{
    return json_object_get(uses, digest);
}

int image_drop_copy(struct core *core, const char *digest, struct error *err)
{
    const char *path = HOME_IMAGE(&core->host.home, digest);
    /* Its blocks are freed when this closes, after the lock is given up. */
    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    auto_db db = store_read(core->store);
    HOLD(&uses_lock);
    int must_stay = is_held(digest)
                        ? 1
                        : db_run(db, "SELECT 1 FROM images WHERE digest = $1 AND object = ''",
                                 DB_ARGS(DB_TEXT(digest)), err);
    return must_stay < 0 ? -1 : !must_stay && fd >= 0 && unlink(path) == 0;
}

static int delete_row(struct db *db, const struct image *row, struct error *err)
{
    if (db_run(db, "DELETE FROM images WHERE digest = $1", DB_ARGS(DB_TEXT(row->digest)), err) < 0)
        return -1;
    return object_doom(db, row->object, err);
}

int images_collect(struct core *core, int64_t *ret_bytes, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || db_list(db, &image_table, UNUSED, DB_ARGS(DB_TEXT(core->node_id)), &rows, err) < 0)
        return -1;
    HOLD(&uses_lock);
    for (size_t i = 0; i < rows.count; i++) {
        const struct image *row = db_rows_at(&rows, i);
        if (!is_held(row->digest) && delete_row(db, row, err) < 0)
            return -1;
    }
    if (db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    int64_t freed = 0;
    for (size_t i = 0; i < rows.count; i++) {
        const struct image *row = db_rows_at(&rows, i);
        if (!is_held(row->digest) && unlink(HOME_IMAGE(&core->host.home, row->digest)) == 0)
            freed += row->size_bytes;
    }
    if (ret_bytes)
        *ret_bytes = freed;
    return 0;
}

int images_chore(struct core *core, struct error *err)
{
    static int64_t due;
    if (monotonic_ms() < due)
        return 0;
    due = deadline_in(CHORE_PERIOD_MS);
    auto_db db = store_read(core->store);
    int found = db_run(db, "SELECT 1 FROM images " UNUSED, DB_ARGS(DB_TEXT(core->node_id)), err);
    db_release(&db);
    return found > 0 ? images_collect(core, NULL, err) : found;
}

int images_sweep(struct core *core, struct error *err)
{
    const char *folder = HOME_IMAGES(&core->host.home);
    auto_strings names = {0};
    if (dir_list(folder, &names) < 0)
        return fail_internal(err, "list %s: %m", folder);
    auto_db db = store_begin(core->store, err);
    for (size_t i = 0; db && i < names.count; i++) {
        const char *path = PATH("%s/%s", folder, names.items[i]);
        struct stat status;
        if (lstat(path, &status) < 0)
            continue;
        /* The first release did not store sizes. */
        int known = db_run(db,
                           "UPDATE images SET size_bytes = CASE size_bytes WHEN 0 THEN $1 ELSE"
                           " size_bytes END WHERE digest || '.sqfs' = $2 RETURNING 1",
                           DB_ARGS(DB_INT(status.st_size), DB_TEXT(names.items[i])), err);
        if (known < 0)
            return -1;
        if (!known && unlink(path) < 0)
            log_line("cannot remove %s: %m", path);
    }
    return db ? db_commit(db, err) : -1;
}
