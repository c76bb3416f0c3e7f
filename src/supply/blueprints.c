#include "supply/blueprints.h"

#include <inttypes.h>

#include "base/text.h"
#include "storage/images.h"
#include "storage/replica_cache.h"

struct order {
    struct core *core;
    struct shape shape;
    struct blueprint blueprint;
};

struct shape shape_for(const struct core *core, const char *image_digest, int64_t vcpus,
                       enum isolation isolation)
{
    struct shape shape = {.vcpus = vcpus ? vcpus : DEFAULT_VCPUS,
                          .disk_bytes = core->host.settings.disk_size,
                          .isolation = isolation};
    TEXT_COPY(shape.image.hex, image_digest);
    return shape;
}

static int fill_order(struct job *job, void *context, struct error *err)
{
    struct order *order = context;
    struct host *host = &order->core->host;
    job_report(job, (struct progress){"warming"});
    auto_image_use image = {0};
    /* Not a 404, which a client would take to be about its sandbox. */
    if (image_use_begin(order->core, order->shape.image.hex, &image, err) < 0)
        return err->status == 404 ? fail_internal(err, "%s", err->message) : -1;
    if (image_ensure_file(&image, err) < 0)
        return -1;
    auto_json *config = row_json(image.row.config);
    struct machine_parts parts = {HOME_IMAGE(&host->home, image.row.digest), config};
    if (host_blueprint(host, &order->shape, &parts, &order->blueprint, err) < 0)
        return -1;
    if (in_cluster(order->core))
        cache_note_use(parts.image_path);
    return 0;
}

static void free_order(void *context)
{
    blueprint_free(&((struct order *)context)->blueprint);
    free(context);
}

struct job *blueprint_begin(struct core *core, const struct shape *shape, struct error *err)
{
    struct order *order = NEW(struct order);
    order->core = core;
    order->shape = *shape;
    struct job_spec spec = {
        .kind = JOB_TEMPLATE,
        .key = PATH("template %s %" PRId64 " %" PRId64 " %d", shape->image.hex, shape->vcpus,
                    shape->disk_bytes, shape->isolation),
        .project_id = "",
        .run = fill_order,
        .free_context = free_order,
        .context = order,
    };
    return job_join(core, &spec, err);
}

int blueprint_await(struct core *core, const struct shape *shape, int64_t deadline,
                    struct blueprint *ret, struct error *err)
{
    auto_job job = blueprint_begin(core, shape, err);
    int done = job ? job_wait(job, deadline, NULL, err) : -1;
    if (done == 0)
        return fail(err, 400, IMAGE_NOT_READY,
                    "the image is being booted for the first time at this size; try again soon");
    if (done > 0 && ret) {
        *ret = ((struct order *)job_context(job))->blueprint;
        ret->rehearsal = json_deep_copy(ret->rehearsal);
    }
    return MIN(done, 0);
}

int blueprint_get(struct core *core, const struct shape *shape, struct blueprint *ret,
                  struct error *err)
{
    return blueprint_await(core, shape, deadline_in(core->host.settings.image_wait_ms), ret, err);
}
