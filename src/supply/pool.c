#include "supply/pool.h"

#include <sys/sysinfo.h>

#include "base/log.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "core/isolation.h"
#include "storage/replica_cache.h"
#include "supply/blueprints.h"
#include "supply/image_names.h"
#include "supply/image_resolve.h"
#include "supply/launch.h"
#include "supply/pool_demand.h"

/* A refill competes for the CPU, so it lets the sandbox that was just claimed get going. */
#define REFILL_DELAY_MS 100
#define RETRY_FIRST_MS 1000
#define RETRY_MAX_MS 60000
#define FOLLOW_PERIOD_MS 2000
#define LANES (ISOLATIONS * POOL_KINDS)

/* The machines of one isolation and kind. */
struct lane {
    enum isolation isolation;
    enum pool_kind kind;
    struct demand demand;
    struct keeper_handle *machines;
    int64_t ready;
    int64_t retry_at, retry_ms;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t filler;
    struct digest image; /* of all its machines; empty until it is known */
    struct lane lanes[LANES];
    int64_t hits, misses;
    int64_t refill_at;
    bool is_launch_stale; /* the pool was renewed while it went on */
    bool stopping;
};

static void set_image(struct pool *pool, struct digest image)
{
    pool->image = image;
    cache_keep_image(image);
}

static int launch(struct core *core, const struct lane *lane, struct shape *ret_shape,
                  struct keeper_handle *ret, struct error *err)
{
    auto_image_use image = {0};
    if (admission_check_free(core, err) < 0 ||
        image_resolve(core, &(struct image_wish){0}, &image, err) < 0)
        return -1;
    *ret_shape = shape_for(core, image.row.digest, 0, lane->isolation);
    auto_blueprint blueprint = {0};
    if (blueprint_get(core, ret_shape, &blueprint, err) < 0)
        return -1;
    auto_json *workspace = lane->kind == POOL_BLANK ? keeper_blank_workspace() : NULL;
    return keeper_launch(core, &blueprint, workspace, true, ret, err);
}

static void retry_later(struct lane *lane, const struct error *err)
{
    /* It is on its way, or the daemon is ending. */
    if (text_equal(err->code, IMAGE_NOT_READY) || text_equal(err->code, "unavailable")) {
        lane->retry_at = deadline_in(REFILL_DELAY_MS);
        return;
    }
    if (lane->retry_ms == 0)
        log_line("cannot fill the pool: %s", err->message);
    lane->retry_ms = MIN(MAX(2 * lane->retry_ms, RETRY_FIRST_MS), RETRY_MAX_MS);
    lane->retry_at = deadline_in(lane->retry_ms);
}

static bool are_starts_using_the_cores(struct core *core)
{
    HOLD(&core->lock);
    return 2 * core->starting >= get_nprocs();
}

/* With the lock held, which it gives up meanwhile; so does the next. */
static void grow(struct core *core, struct lane *lane)
{
    struct pool *pool = core->pool;
    struct keeper_handle keeper;
    struct shape shape;
    struct error err;
    pool->is_launch_stale = false;
    pthread_mutex_unlock(&pool->lock);
    bool yields = are_starts_using_the_cores(core);
    int result = yields ? -1 : launch(core, lane, &shape, &keeper, &err);
    pthread_mutex_lock(&pool->lock);
    if (yields) {
        pool->refill_at = deadline_in(REFILL_DELAY_MS);
    } else if (result < 0) {
        retry_later(lane, &err);
    } else if (pool->is_launch_stale) {
        keeper_discard(core, &keeper);
    } else {
        set_image(pool, shape.image);
        lane->machines[lane->ready++] = keeper;
        lane->retry_ms = 0;
    }
}

static void shrink(struct core *core, struct lane *lane)
{
    struct keeper_handle keeper = lane->machines[--lane->ready];
    pthread_mutex_unlock(&core->pool->lock);
    keeper_discard(core, &keeper);
    pthread_mutex_lock(&core->pool->lock);
}

/* Makes one change, or else returns when one may be due. */
static int64_t adjust(struct core *core)
{
    struct pool *pool = core->pool;
    int64_t now = monotonic_ms(), next = NO_DEADLINE;
    for (struct lane *lane = pool->lanes; lane < pool->lanes + LANES; lane++) {
        int64_t missing = demand_wanted(&lane->demand, now) - lane->ready;
        int64_t due = missing > 0 ? MAX(pool->refill_at, lane->retry_at) : NO_DEADLINE;
        if (missing < 0 || due <= now) {
            (missing < 0 ? shrink : grow)(core, lane);
            return now;
        }
        next = MIN(next, MIN(due, demand_next_fall(&lane->demand, now)));
    }
    return next;
}

static void *tend(void *argument)
{
    struct core *core = argument;
    struct pool *pool = core->pool;
    HOLD(&pool->lock);
    while (!pool->stopping) {
        int64_t next = adjust(core);
        cond_wait_until(&pool->changed, &pool->lock, next);
    }
    return NULL;
}

int pool_start(struct core *core, struct error *err)
{
    struct pool *pool = NEW(struct pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    const struct settings *settings = &core->host.settings;
    for (unsigned i = 0; i < LANES; i++) {
        struct lane *lane = &pool->lanes[i];
        *lane = (struct lane){i / POOL_KINDS, i % POOL_KINDS};
        int64_t most = howmany(settings->pool_size, lane->kind == POOL_BLANK ? 1 : 4);
        lane->machines = must(calloc((size_t)most + 1, sizeof *lane->machines));
        demand_open(&lane->demand, most, settings->pool_idle_ms);
        if (lane->isolation == isolation_for(&core->host, NULL))
            demand_fill(&lane->demand, monotonic_ms());
    }
    core->pool = pool;
    if (thread_start(tend, core, &pool->filler) < 0)
        return fail_internal(err, "start the pool: %m");
    return 0;
}

static void empty(struct core *core)
{
    for (struct lane *lane = core->pool->lanes; lane < core->pool->lanes + LANES; lane++)
        for (lane->retry_at = 0; lane->ready > 0;)
            keeper_discard(core, &lane->machines[--lane->ready]);
}

void pool_renew(struct core *core)
{
    struct pool *pool = core->pool;
    if (!pool)
        return;
    HOLD(&pool->lock);
    empty(core);
    set_image(pool, (struct digest){0});
    pool->is_launch_stale = true;
    pool->refill_at = 0;
    pthread_cond_signal(&pool->changed);
}

static struct digest image_of_pool(struct core *core)
{
    struct pool *pool = core->pool;
    if (!pool)
        return (struct digest){0};
    HOLD(&pool->lock);
    return pool->image;
}

int pool_follow_default(struct core *core, struct error *err)
{
    static int64_t due;
    if (!in_cluster(core) || monotonic_ms() < due)
        return 0;
    due = deadline_in(FOLLOW_PERIOD_MS);
    struct digest image = image_of_pool(core);
    struct image_target target;
    struct image_name name;
    if (image_target_of_wish(core, &(struct image_wish){0}, &target, err) < 0)
        return -1;
    int found = *image.hex ? image_name_find(core, &target, &name, err) : 0;
    if (found > 0 && !text_equal(name.digest, image.hex))
        pool_renew(core);
    return MIN(found, 0);
}

void pool_stop(struct core *core)
{
    struct pool *pool = core->pool;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    pthread_join(pool->filler, NULL);

    HOLD(&pool->lock);
    empty(core);
}

static bool could_serve(const struct core *core, const struct shape *shape)
{
    const struct digest *image = &core->pool->image;
    return shape->vcpus == DEFAULT_VCPUS && shape->disk_bytes == core->host.settings.disk_size &&
           (!*image->hex || text_equal(shape->image.hex, image->hex));
}

bool pool_take(struct core *core, const struct shape *shape, enum pool_kind kind,
               struct keeper_handle *ret)
{
    struct pool *pool = core->pool;
    HOLD(&pool->lock);
    struct lane *lane = &pool->lanes[shape->isolation * POOL_KINDS + kind];
    bool fits = could_serve(core, shape), is_hit = fits && lane->ready > 0;
    if (is_hit) {
        *ret = lane->machines[--lane->ready];
        pool->refill_at = deadline_in(REFILL_DELAY_MS);
    }
    if (fits) {
        demand_note_start(&lane->demand, monotonic_ms());
        pthread_cond_signal(&pool->changed);
    }
    pool->hits += is_hit;
    pool->misses += !is_hit;
    return is_hit;
}

struct pool_report pool_report(struct core *core)
{
    struct pool *pool = core->pool;
    HOLD(&pool->lock);
    struct pool_report report = {.hits = pool->hits, .misses = pool->misses};
    for (const struct lane *lane = pool->lanes; lane < pool->lanes + LANES; lane++) {
        report.ready += lane->ready;
        report.wanted += demand_wanted(&lane->demand, monotonic_ms());
    }
    return report;
}
