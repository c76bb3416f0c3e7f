#include "storage/replica_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/disk_level.h"
#include "core/findings.h"
#include "storage/images.h"
#include "storage/layers.h"
#include "storage/layers_pins.h"
#include "storage/replica_errand.h"

/* A keeper opens its image by name, some time after the use that found it has ended. */
#define IMAGE_STAYS_MS 60000

struct copy {
    char name[DIGEST_SIZE];
    bool is_image;
    int64_t bytes, used_ns;
};

struct copies {
    struct copy *items;
    size_t count;
};

static pthread_mutex_t tidying = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t keeping = PTHREAD_MUTEX_INITIALIZER;
static struct digest kept_image;

void cache_keep_image(struct digest image)
{
    HOLD(&keeping);
    kept_image = image;
}

static struct digest read_kept_image(void)
{
    HOLD(&keeping);
    return kept_image;
}

void cache_note_use(const char *path)
{
    utimensat(AT_FDCWD, path, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}},
              0);
}

/* Adds the sealed files of one folder. A top is writable, and a draft has another name. */
static int list_folder(const struct core *core, bool is_image, struct buf *into, struct error *err)
{
    const struct home *home = &core->host.home;
    const char *folder = is_image ? HOME_IMAGES(home) : HOME_LAYERS(home);
    auto_strings names = {0};
    if (dir_list(folder, &names) < 0)
        return fail_internal(err, "list %s: %m", folder);
    for (size_t i = 0; i < names.count; i++) {
        char *name = names.items[i], *suffix = strchr(name, '.');
        struct stat status;
        if (!suffix || !text_equal(suffix, is_image ? ".sqfs" : ".qcow2") ||
            stat(PATH("%s/%s", folder, name), &status) < 0 ||
            (!is_image && status.st_mode & S_IWUSR))
            continue;
        *suffix = '\0';
        struct copy copy = {
            .is_image = is_image,
            .bytes = status.st_blocks * 512,
            .used_ns = status.st_atim.tv_sec * INT64_C(1000000000) + status.st_atim.tv_nsec,
        };
        if (TEXT_COPY(copy.name, name))
            buf_add(into, &copy, sizeof copy);
    }
    return 0;
}

/* Returns the detail of each finding, by its name. The query takes this node's id. */
static json_t *ask(struct core *core, const char *query, struct error *err)
{
    auto_rows rows = {0};
    if (findings_list(core, query, DB_ARGS(DB_TEXT(core->node_id)), &rows, err) < 0)
        return NULL;
    json_t *found = must(json_object());
    for (size_t i = 0; i < rows.count; i++) {
        const struct finding *it = db_rows_at(&rows, i);
        json_put_text(found, it->name, it->detail);
    }
    return found;
}

/* By file: "stored", "only" if no object has it, or "unnamed". */
static json_t *read_states(struct core *core, struct error *err)
{
    return ask(core,
               "SELECT '', c.file, CASE WHEN COALESCE(l.object, i.object) IS NULL THEN 'unnamed'"
               " WHEN COALESCE(l.object, i.object) = '' THEN 'only' ELSE 'stored' END, 0"
               " FROM copies c LEFT JOIN layers l ON l.file = c.file"
               " LEFT JOIN images i ON i.digest = c.file WHERE c.node_id = $1",
               err);
}

static json_t *read_needed(struct core *core, struct error *err)
{
    return ask(core,
               "WITH RECURSIVE below (id) AS ("
               "  SELECT base_layer_id FROM sessions WHERE node_id = $1 AND stopped_at = 0"
               "  UNION SELECT base_layer_id FROM attachments WHERE node_id = $1"
               "  UNION SELECT parent_id FROM layers JOIN below USING (id))"
               " SELECT '', file, '', 0 FROM layers JOIN below USING (id)"
               " UNION SELECT '', b.image_digest, '', 0 FROM sessions s JOIN sandboxes b"
               "  ON b.id = s.sandbox_id WHERE s.node_id = $1 AND s.stopped_at = 0",
               err);
}

static int record(struct core *core, const char *name, bool is_here, struct error *err)
{
    auto_db db = store_aside(core->store);
    return db_run(db,
                  is_here ? "INSERT INTO copies VALUES ($1, $2) ON CONFLICT DO NOTHING"
                          : "DELETE FROM copies WHERE file = $1 AND node_id = $2",
                  DB_ARGS(DB_TEXT(name), DB_TEXT(core->node_id)), err);
}

/* Makes `copies` list just these files, and returns their states. */
static json_t *reconcile(struct core *core, struct copies here, struct error *err)
{
    auto_json *states = read_states(core, err);
    if (!states)
        return NULL;
    auto_json *gone = must(json_copy(states));
    bool has_added = false;
    for (const struct copy *it = here.items; it < here.items + here.count; it++) {
        if (json_object_del(gone, it->name) == 0)
            continue;
        if (record(core, it->name, true, err) < 0)
            return NULL;
        has_added = true;
    }
    for (void *it = json_object_iter(gone); it; it = json_object_iter_next(gone, it))
        if (record(core, json_object_iter_key(it), false, err) < 0)
            return NULL;
    return has_added ? read_states(core, err) : TAKE(states);
}

/* Returns 1 if it went. */
static int drop(struct core *core, const struct copy *copy, struct error *err)
{
    int dropped = copy->is_image ? image_drop_copy(core, copy->name, err)
                                 : pin_unlink_if_free(core, copy->name);
    return dropped > 0 && record(core, copy->name, false, err) < 0 ? -1 : dropped;
}

/* A layer is sealed before it has a row. */
static int drop_if_unnamed(struct core *core, const struct copy *copy, struct error *err)
{
    int named = copy->is_image ? 0 : layer_file_is_named(core, copy->name, err);
    return named != 0 ? MIN(named, 0) : drop(core, copy, err);
}

static int compare_use(const void *a, const void *b)
{
    int64_t first = ((const struct copy *)a)->used_ns, second = ((const struct copy *)b)->used_ns;
    return (first > second) - (first < second);
}

static bool is_spare(const struct copy *copy, const json_t *needed)
{
    return !json_object_get(needed, copy->name) &&
           (copy->is_image ? epoch_ms() - copy->used_ns / 1000000 > IMAGE_STAYS_MS
                           : !pin_exists(copy->name));
}

/* Keeps `limit` bytes of the spare ones, and fewer if the disk `lacks` some. */
static int evict(struct core *core, struct copies stored, int64_t lacks, struct error *err)
{
    auto_json *needed = read_needed(core, err);
    if (!needed)
        return -1;
    json_put_text(needed, read_kept_image().hex, "");
    int64_t excess = -core->host.settings.layer_cache;
    size_t count = 0;
    for (size_t i = 0; i < stored.count; i++) {
        if (!is_spare(&stored.items[i], needed))
            continue;
        excess += stored.items[i].bytes;
        stored.items[count++] = stored.items[i];
    }
    qsort(stored.items, count, sizeof *stored.items, compare_use);
    excess = MAX(excess, lacks);
    for (size_t i = 0; i < count && excess > 0; i++) {
        int dropped = drop(core, &stored.items[i], err);
        if (dropped < 0)
            return -1;
        excess -= dropped ? stored.items[i].bytes : 0;
    }
    return 0;
}

int cache_make_room(struct core *core, int64_t bytes, struct error *err)
{
    HOLD(&tidying);
    auto_buf files = {0};
    if (list_folder(core, false, &files, err) < 0 || list_folder(core, true, &files, err) < 0)
        return -1;
    struct copies here = {(struct copy *)buf_text(&files), files.len / sizeof(struct copy)};
    auto_json *states = reconcile(core, here, err);
    if (!states)
        return -1;

    struct copies stored = {here.items};
    int64_t stored_bytes = 0;
    for (const struct copy *it = here.items; it < here.items + here.count; it++) {
        const char *state = json_text_at(states, it->name);
        if (text_equal(state, "unnamed") && drop_if_unnamed(core, it, err) < 0)
            return -1;
        if (text_equal(state, "stored")) {
            stored_bytes += it->bytes;
            stored.items[stored.count++] = *it;
        }
    }
    struct disk_level disk = disk_level_read(&core->host);
    int64_t lacks = MAX(disk.warning, disk.reserve + bytes) - disk.free;
    bool is_over = stored_bytes > core->host.settings.layer_cache || lacks > 0;
    return is_over && stored.count > 0 ? evict(core, stored, lacks, err) : 0;
}

static int tidy(struct core *core, struct error *err)
{
    return cache_make_room(core, 0, err);
}

static struct errand tidier = {tidy, "the cache of layers cannot be tidied for now", 500, 5000};

int cache_start(struct core *core, struct error *err)
{
    return errand_start(core, &tidier, err);
}

void cache_request(void)
{
    errand_wake(&tidier);
}
