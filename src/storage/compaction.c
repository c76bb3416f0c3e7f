#include "storage/compaction.h"

#include <sys/resource.h>

#include "base/log.h"
#include "storage/compaction_merge.h"
#include "storage/layers_check.h"
#include "storage/layers_pins.h"
#include "storage/replica_uploads.h"

#define RETRY_MS 60000
/* Between rounds, so that a flood of stops or deletions shares its scans of the store. */
#define REST_MS 50
#define NICENESS 10
#define STOP_MS 5000

struct worker {
    int (*work)(struct core *core, struct error *err);
    const char *failure;
    struct core *core;
    bool is_wanted, is_working;
};

static pthread_mutex_t merging = PTHREAD_MUTEX_INITIALIZER;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards those flags and all below */
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static pthread_cond_t rested = PTHREAD_COND_INITIALIZER;
static json_t *tops; /* a set of the layers whose chains may be too deep */

static void add_top(const char *layer_id)
{
    HOLD(&lock);
    if (!tops)
        tops = must(json_object());
    json_object_set_new(tops, layer_id, json_true());
}

static json_t *take_tops(void)
{
    HOLD(&lock);
    return TAKE(tops);
}

static int merge_all(struct core *core, enum fold_mode mode, struct error *err)
{
    HOLD(&merging);
    /* First, as a fold makes a chain shallower too, and frees room. */
    int result = fold_unheld(core, mode, err);
    auto_json *taken = take_tops();
    for (void *it = json_object_iter(taken); it; it = json_object_iter_next(taken, it)) {
        struct error failure;
        if (merge_for_depth(core, json_object_iter_key(it), &failure) == 0)
            continue;
        add_top(json_object_iter_key(it));
        *err = failure;
        result = -1;
    }
    return result;
}

static int merge_in_background(struct core *core, struct error *err)
{
    return merge_all(core, FOLD_IN_BACKGROUND, err);
}

/* Of large layers, and those of a release that recorded none. */
static int add_checksums(struct core *core, struct error *err)
{
    auto_rows layers = {0};
    auto_db db = store_read(core->store);
    int result =
        db_list(db, &layer_table, "WHERE checksum = '' AND damage = '' ORDER BY size_bytes",
                DB_NO_ARGS, &layers, err);
    db_release(&db);
    for (size_t i = 0; i < layers.count; i++) {
        struct error failure;
        if (disk_job_may_go_on(core, false, err) < 0)
            return -1;
        auto_pinned_layer pinned = {0};
        const struct layer *listed = db_rows_at(&layers, i);
        int found = layer_pin(core, listed->id, &pinned, &failure);
        if (found > 0 && !*pinned.row.checksum)
            found = layers_check(core, &pinned.row, 1, CHECK_ALL, &failure);
        if (found < 0 && failure.status != 409) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}

/* Two, so that a long checksum holds up no merge. */
static struct worker merger = {merge_in_background, "layers cannot be merged for now"};
static struct worker summer = {add_checksums, "a layer cannot get its checksum for now"};

static void await_work(struct worker *worker, int64_t deadline)
{
    HOLD(&lock);
    while (!worker->is_wanted && cond_wait_until(&wanted, &lock, deadline))
        continue;
    worker->is_wanted = false;
}

static void set_working(struct worker *worker, bool is_working)
{
    HOLD(&lock);
    worker->is_working = is_working;
    pthread_cond_broadcast(&rested);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    struct error err;
    for (bool failing = false;;) {
        /* Before the check, so that a shutdown either prevents the work or waits for it. */
        set_working(worker, true);
        bool may_work = disk_job_may_go_on(worker->core, false, &err) == 0;
        bool failed = may_work && worker->work(worker->core, &err) < 0;
        set_working(worker, false);
        if (!may_work)
            return NULL;
        if (failed && !failing && err.status != 503)
            log_line("%s: %s", worker->failure, err.message);
        failing = failed;
        sleep_ms(REST_MS);
        await_work(worker, deadline_in(RETRY_MS));
    }
}

int compaction_start(struct core *core, struct error *err)
{
    static const char current[] =
        "WHERE node_id = $1 AND parent_id <> '' AND id IN (SELECT layer_id FROM drives UNION ALL"
        " SELECT layer_id FROM snapshots JOIN sandboxes ON snapshot_id = snapshots.id)";
    auto_rows layers = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &layer_table, current, DB_ARGS(DB_TEXT(core->node_id)), &layers, err) < 0)
        return -1;
    for (size_t i = 0; i < layers.count; i++)
        add_top(((const struct layer *)db_rows_at(&layers, i))->id);
    merger.core = summer.core = core;
    /* In a cluster a layer gets its checksum on the way to the object store. */
    if (thread_start(run_worker, &merger, NULL) < 0 ||
        (!in_cluster(core) && thread_start(run_worker, &summer, NULL) < 0))
        return fail_internal(err, "start a thread: %m");
    return 0;
}

void compaction_stop(void)
{
    int64_t deadline = deadline_in(STOP_MS);
    HOLD(&lock);
    while ((merger.is_working || summer.is_working) && cond_wait_until(&rested, &lock, deadline))
        continue;
}

void compaction_request(struct core *core, const char *layer_id)
{
    if (*layer_id && in_cluster(core))
        uploads_request();
    if (*layer_id)
        add_top(layer_id);
    HOLD(&lock);
    merger.is_wanted = true;
    summer.is_wanted = summer.is_wanted || *layer_id;
    pthread_cond_broadcast(&wanted);
}

int compaction_hasten(struct core *core, const char *layer_id, struct error *err)
{
    HOLD(&merging);
    return merge_for_depth(core, layer_id, err);
}

int compaction_finish(struct core *core, struct error *err)
{
    return merge_all(core, FOLD_ON_DEMAND, err);
}
