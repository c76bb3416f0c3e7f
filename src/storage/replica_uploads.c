#include "storage/replica_uploads.h"

#include "base/log.h"
#include "base/text.h"
#include "core/findings.h"
#include "storage/compaction.h"
#include "storage/images.h"
#include "storage/layers_check.h"
#include "storage/layers_pins.h"
#include "storage/replica_cache.h"
#include "storage/replica_errand.h"
#include "storage/replica_ledger.h"

/* Large files have lanes of their own, so that small ones never wait for them. */
#define LARGE_BYTES (16 * MIB)
#define LANES(is_large) ((is_large) ? 2 : 4)
#define RETRY_FIRST_MS 1000
#define RETRY_MAX_MS 30000
#define DAMAGED_RETRY_MS 600000
/* After this, any node that has an image may stand in for the one that made it. */
#define IMAGE_OVERDUE_MS 600000

/* The sandbox's image counts for a live seal, whose snapshot comes in a later commit. */
#define LAYER_IS_DUE                                                                               \
    "object = '' AND damage = '' AND NOT EXISTS"                                                   \
    " (SELECT 1 FROM layers below WHERE below.id = layers.parent_id AND below.object = '')"        \
    " AND NOT EXISTS (SELECT 1 FROM snapshots s JOIN images i ON i.digest = s.image_digest"        \
    "  WHERE s.layer_id = layers.id AND s.status = 'created' AND i.object = '')"                   \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes b JOIN images i ON i.digest = b.image_digest"        \
    "  WHERE b.id = layers.sandbox_id AND i.object = '')"

struct task {
    struct core *core;
    char id[DIGEST_SIZE]; /* of a layer, or an image's digest */
    bool is_image, is_large;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all below */
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static json_t *running;  /* a set of ids */
static json_t *setbacks; /* by id: {"retryAt", "delay"} */
static int busy_lanes[2];
static int64_t endings, failures;
static struct error last_failure;
static bool is_store_suspect;

static int commit_layer(struct core *core, const struct layer *layer, struct upload *upload,
                        struct error *err)
{
    /* With what the file was like when it was read, which other nodes' copies are held to. */
    static const char name[] =
        "UPDATE layers SET object = $2, checksum = $3, file_bytes = $4, mtime_ns = $5"
        " WHERE file = $1 AND " LAYER_IS_DUE " RETURNING 1";
    static const char secure[] = "UPDATE snapshots SET safe_at = $2"
                                 " WHERE layer_id = $1 AND status = 'created' AND safe_at = 0";
    auto_db db = store_begin(core->store, err);
    int named =
        db ? db_run(db, name,
                    DB_ARGS(DB_TEXT(layer->file), DB_TEXT(upload->row.id), DB_TEXT(layer->checksum),
                            DB_INT(layer->file_bytes), DB_INT(layer->mtime_ns)),
                    err)
           : -1;
    if (named <= 0)
        return named;
    if (db_run(db, secure, DB_ARGS(DB_TEXT(layer->id), DB_INT(epoch_ms())), err) < 0)
        return -1;
    return upload_commit(db, upload, err);
}

static int upload_layer(struct core *core, const char *id, struct error *err)
{
    auto_pinned_layer pinned = {0};
    struct layer *layer = &pinned.row;
    int found = layer_pin(core, id, &pinned, err);
    if (found <= 0 || *layer->object)
        return MIN(found, 0);
    /* The object gets checksums of its own, which must not come to vouch for damage. */
    auto_upload upload = {0};
    if (layers_check(core, layer, 1, CHECK_CONTENT, err) < 0 ||
        upload_file(core, HOME_LAYER(&core->host.home, layer->file), &upload, err) < 0 ||
        layers_check_unchanged(core, layer, 1, err) < 0 ||
        commit_layer(core, layer, &upload, err) < 0)
        return -1;
    /* Only now may it be merged. */
    compaction_request(core, id);
    return 0;
}

static int upload_image(struct core *core, const char *digest, struct error *err)
{
    static const char name[] =
        "UPDATE images SET object = $2 WHERE digest = $1 AND object = '' RETURNING 1";
    auto_image_use image = {0};
    if (image_use_begin(core, digest, &image, err) < 0)
        return err->status == 404 ? 0 : -1;
    if (*image.row.object)
        return 0;
    auto_upload upload = {0};
    if (image_check_file(&image, err) < 0 ||
        upload_file(core, HOME_IMAGE(&core->host.home, digest), &upload, err) < 0)
        return -1;
    auto_db db = store_begin(core->store, err);
    int named = db ? db_run(db, name, DB_ARGS(DB_TEXT(digest), DB_TEXT(upload.row.id)), err) : -1;
    return named <= 0 ? named : upload_commit(db, &upload, err);
}

/* With the lock held. */
static void set_back(const struct task *task, const struct error *failure)
{
    bool is_damaged = failure->status == 409;
    int64_t before = json_int_at(json_object_get(setbacks, task->id), "delay");
    int64_t delay =
        is_damaged ? DAMAGED_RETRY_MS : MIN(MAX(2 * before, RETRY_FIRST_MS), RETRY_MAX_MS);
    json_object_set_new(
        setbacks, task->id,
        JSON("{sI sI}", "retryAt", (json_int_t)deadline_in(delay), "delay", (json_int_t)delay));
    if (!before)
        log_line("%s cannot be uploaded for now: %s", task->id, failure->message);
    if (is_damaged)
        return;
    failures++;
    last_failure = *failure;
    is_store_suspect = is_store_suspect || text_equal(failure->code, OBJECT_STORE_UNAVAILABLE);
}

/* `failure` may be NULL. */
static void end_task(const struct task *task, const struct error *failure)
{
    HOLD(&lock);
    if (failure)
        set_back(task, failure);
    else
        json_object_del(setbacks, task->id);
    json_object_del(running, task->id);
    busy_lanes[task->is_large]--;
    endings++;
    pthread_cond_broadcast(&ended);
}

static void *run_task(void *argument)
{
    auto_free struct task *task = argument;
    struct error err;
    bool failed = (task->is_image ? upload_image : upload_layer)(task->core, task->id, &err) < 0;
    end_task(task, failed ? &err : NULL);
    uploads_request();
    cache_request();
    return NULL;
}

/* With the lock held. */
static int begin_task(struct core *core, const struct finding *due, struct error *err)
{
    bool is_image = text_equal(due->kind, "image"), is_large = due->number > LARGE_BYTES;
    if (busy_lanes[is_large] == LANES(is_large) || json_object_get(running, due->name) ||
        json_int_at(json_object_get(setbacks, due->name), "retryAt") > monotonic_ms() ||
        (is_image && !file_exists(HOME_IMAGE(&core->host.home, due->name))))
        return 0;
    struct task *task = NEW(struct task);
    *task = (struct task){core, .is_image = is_image, .is_large = is_large};
    TEXT_COPY(task->id, due->name);
    if (thread_start(run_task, task, NULL) < 0) {
        free(task);
        return fail_internal(err, "start a thread: %m");
    }
    json_object_set_new(running, due->name, json_true());
    busy_lanes[is_large]++;
    return 0;
}

static bool swap_suspicion(bool is_suspect)
{
    HOLD(&lock);
    bool was_suspect = is_store_suspect;
    is_store_suspect = is_suspect;
    return was_suspect;
}

/* With the lock held. A file that was deleted is never tried again. */
static void forget_old_setbacks(void)
{
    const char *id;
    json_t *setback;
    void *next;
    json_object_foreach_safe (setbacks, next, id, setback)
        if (json_int_at(setback, "retryAt") + DAMAGED_RETRY_MS < monotonic_ms())
            json_object_del(setbacks, id);
}

static int begin_tasks(struct core *core, struct error *err)
{
    static const char query[] =
        "SELECT 'image', digest, '', size_bytes FROM images"
        " WHERE object = '' AND (node_id = $1 OR created_at < $2 OR " NODE_IS_ABSENT ")"
        " UNION ALL SELECT * FROM (SELECT 'layer' AS kind, id, file, size_bytes FROM layers"
        "  WHERE node_id = $1 AND " LAYER_IS_DUE " ORDER BY size_bytes LIMIT 64) AS smallest";
    /* So that no file is read in vain, over and over, while the store is down. */
    if (swap_suspicion(false) && bucket_check(core->replicas->bucket, err) < 0) {
        swap_suspicion(true);
        return -1;
    }
    auto_rows due = {0};
    if (findings_list(core, query,
                      DB_ARGS(DB_TEXT(core->node_id), DB_INT(epoch_ms() - IMAGE_OVERDUE_MS)), &due,
                      err) < 0)
        return -1;
    HOLD(&lock);
    if (!running) {
        running = must(json_object());
        setbacks = must(json_object());
    }
    forget_old_setbacks();
    for (size_t i = 0; i < due.count; i++)
        if (begin_task(core, db_rows_at(&due, i), err) < 0)
            return -1;
    return 0;
}

static struct errand uploader = {begin_tasks, "nothing can be uploaded for now", 5, RETRY_FIRST_MS};

int uploads_start(struct core *core, struct error *err)
{
    return errand_start(core, &uploader, err);
}

void uploads_request(void)
{
    errand_wake(&uploader);
}

/* A layer waits for an image that another node is uploading, or that this one cannot read. */
static int check_none_awaits_image(struct core *core, struct error *err)
{
    static const char waiting[] =
        "SELECT 1 FROM layers l JOIN snapshots s ON s.layer_id = l.id"
        " JOIN images i ON i.digest = s.image_digest WHERE l.node_id = $1 AND l.object = ''"
        " AND s.status = 'created' AND i.object = '' AND i.node_id <> $1";
    auto_db db = store_read(core->store);
    int found = db_run(db, waiting, DB_ARGS(DB_TEXT(core->node_id)), err);
    return found > 0 ? fail(err, 503, "unavailable", "another node has yet to upload an image")
                     : found;
}

int uploads_finish(struct core *core, struct error *err)
{
    pthread_mutex_lock(&lock);
    json_object_clear(setbacks);
    int64_t known_failures = failures, known_endings = endings;
    pthread_mutex_unlock(&lock);
    for (bool is_done = false; !is_done;) {
        if (begin_tasks(core, err) < 0)
            return -1;
        HOLD(&lock);
        /* Each upload that ends may make others due. */
        while (json_object_size(running) > 0 && endings == known_endings)
            pthread_cond_wait(&ended, &lock);
        if (failures != known_failures) {
            *err = last_failure;
            return -1;
        }
        is_done = endings == known_endings;
        known_endings = endings;
    }
    return check_none_awaits_image(core, err);
}
