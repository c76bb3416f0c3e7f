#include "core/pool.h"

#include "base/log.h"
#include "base/text.h"
#include "core/admission.h"
#include "core/blueprints.h"
#include "core/images.h"

/* A refill competes for the CPU, so it lets the sandbox that was just claimed get going. */
#define REFILL_DELAY_MS 100
#define RETRY_FIRST_MS 1000
#define RETRY_MAX_MS 60000

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t filler;
    struct shape shape;
    struct keeper_handle *machines[POOL_KINDS];
    struct pool_report counts;
    int64_t refill_at;
    bool is_launch_stale; /* the pool was renewed while it went on */
    bool stopping;
};

static int launch(struct core *core, enum pool_kind kind, struct shape *ret_shape,
                  struct keeper_handle *ret, struct error *err)
{
    auto_image_use image = {0};
    if (admission_check_free(core, err) < 0 ||
        image_resolve(core, &(struct image_wish){0}, &image, err) < 0)
        return -1;
    *ret_shape = shape_for(core, image.row.digest, 0);
    auto_json *workspace = kind == POOL_BLANK ? keeper_blank_workspace() : NULL;
    return keeper_launch(core, ret_shape, workspace, true, ret, err);
}

static enum pool_kind missing_kind(const struct pool *pool)
{
    enum pool_kind kind = 0;
    while (kind < POOL_KINDS && pool->counts.ready[kind] == pool->counts.wanted[kind])
        kind++;
    return kind;
}

static void *fill(void *argument)
{
    struct core *core = argument;
    struct pool *pool = core->pool;
    int64_t retry_ms = RETRY_FIRST_MS;
    HOLD(&pool->lock);
    while (!pool->stopping) {
        enum pool_kind kind = missing_kind(pool);
        if (kind == POOL_KINDS || monotonic_ms() < pool->refill_at) {
            cond_wait_until(&pool->changed, &pool->lock,
                            kind == POOL_KINDS ? NO_DEADLINE : pool->refill_at);
            continue;
        }
        struct keeper_handle keeper;
        struct shape shape;
        struct error err;
        pool->is_launch_stale = false;
        pthread_mutex_unlock(&pool->lock);
        int result = launch(core, kind, &shape, &keeper, &err);
        pthread_mutex_lock(&pool->lock);
        if (result == 0 && pool->is_launch_stale) {
            keeper_discard(core, &keeper);
            continue;
        }
        if (result == 0) {
            pool->shape = shape;
            pool->machines[kind][pool->counts.ready[kind]++] = keeper;
            retry_ms = RETRY_FIRST_MS;
            continue;
        }
        /* It is on its way, or the daemon is ending. */
        if (text_equal(err.code, IMAGE_NOT_READY) || err.status == 503) {
            pool->refill_at = deadline_in(REFILL_DELAY_MS);
            continue;
        }
        if (retry_ms == RETRY_FIRST_MS)
            log_line("cannot fill the pool: %s", err.message);
        pool->refill_at = deadline_in(retry_ms);
        retry_ms = MIN(2 * retry_ms, RETRY_MAX_MS);
    }
    return NULL;
}

int pool_start(struct core *core, struct error *err)
{
    struct pool *pool = core->pool = NEW(struct pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    int64_t size = core->host.settings.pool_size;
    pool->counts.wanted[POOL_BLANK] = size;
    pool->counts.wanted[POOL_BARE] = howmany(size, 4);
    for (int kind = 0; kind < POOL_KINDS; kind++)
        pool->machines[kind] = must(calloc((size_t)size + 1, sizeof(struct keeper_handle)));
    if (thread_start(fill, core, &pool->filler) < 0)
        return fail_internal(err, "start the pool: %m");
    return 0;
}

static void empty(struct core *core)
{
    struct pool *pool = core->pool;
    for (int kind = 0; kind < POOL_KINDS; kind++)
        while (pool->counts.ready[kind] > 0)
            keeper_discard(core, &pool->machines[kind][--pool->counts.ready[kind]]);
}

void pool_renew(struct core *core)
{
    struct pool *pool = core->pool;
    if (!pool)
        return;
    HOLD(&pool->lock);
    empty(core);
    pool->is_launch_stale = true;
    pool->refill_at = 0;
    pthread_cond_signal(&pool->changed);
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

bool pool_take(struct core *core, const struct shape *shape, enum pool_kind kind,
               struct keeper_handle *ret)
{
    struct pool *pool = core->pool;
    HOLD(&pool->lock);
    if (pool->counts.ready[kind] == 0 || shape->vcpus != pool->shape.vcpus ||
        shape->disk_bytes != pool->shape.disk_bytes ||
        !text_equal(shape->image.hex, pool->shape.image.hex)) {
        pool->counts.misses++;
        return false;
    }
    *ret = pool->machines[kind][--pool->counts.ready[kind]];
    pool->counts.hits++;
    pool->refill_at = deadline_in(REFILL_DELAY_MS);
    pthread_cond_signal(&pool->changed);
    return true;
}

struct pool_report pool_report(struct core *core)
{
    HOLD(&core->pool->lock);
    return core->pool->counts;
}
