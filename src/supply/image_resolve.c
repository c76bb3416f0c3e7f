/* From what a create asks for to an image that is here. */
#include "supply/image_resolve.h"

#include "base/log.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "core/isolation.h"
#include "supply/blueprints.h"
#include "supply/pulls.h"

static int target_of_runtime(const struct core *core, const char *runtime, struct image_target *ret,
                             struct error *err)
{
    const char *name = PATH(RUNTIME_IMAGE_NAME ":%s", runtime);
    if (!*json_text_at(core->image_rules->managed, name))
        return fail_input(err, "runtime \"%.64s\" is unknown here; managed-images can add it",
                          runtime);
    return image_target_parse(core, "", name, ret, err);
}

int image_check_wish(const struct core *core, const char *reference, const char *runtime,
                     struct error *err)
{
    struct image_target target;
    if (reference && runtime)
        return fail_input(err, "image and runtime exclude each other");
    if (reference)
        return image_target_parse(core, "", reference, &target, err);
    return runtime ? target_of_runtime(core, runtime, &target, err) : 0;
}

int image_target_of_wish(const struct core *core, const struct image_wish *wish,
                         struct image_target *ret, struct error *err)
{
    const struct project *project = wish->project;
    if (wish->runtime)
        return target_of_runtime(core, wish->runtime, ret, err);
    const char *own = wish->reference ? wish->reference : project ? project->default_image : "";
    const struct reference *usual = &core->image_rules->default_name;
    return *own ? image_target_parse(core, project->id, own, ret, err)
                : image_target_of(core, "", usual, ret, err);
}

static int await_pull(struct core *core, const struct pull_wish *wish, int64_t deadline,
                      struct error *err)
{
    struct progress progress;
    auto_job job = pull_begin(core, wish, err);
    int done = job ? job_wait(job, deadline, &progress, err) : -1;
    if (done != 0)
        return MIN(done, 0);
    const char *share =
        progress.total > 0
            ? PATH(", %d%%", (int)(100.0 * (double)progress.done / (double)progress.total))
            : "";
    return fail(err, 400, IMAGE_NOT_READY, "%s is still being pulled (%s%s); try again soon",
                REFERENCE_TEXT(&wish->target.name), progress.stage, share);
}

static int resolve_by(struct core *core, const struct image_wish *wish, int64_t deadline,
                      struct image_use *ret, struct error *err)
{
    struct pull_wish pull = {.vcpus = wish->vcpus,
                             .isolation = isolation_for(&core->host, wish->project)};
    const char *project_id = wish->project ? wish->project->id : "";
    if (image_target_of_wish(core, wish, &pull.target, err) < 0)
        return -1;
    int found = image_lookup(core, &pull.target, project_id, ret, err);
    if (found != 0)
        return MIN(found, 0);

    pull.by_operator = wish->caller && image_caller_is_operator(core, wish->caller);
    if ((*pull.target.project_id && quota_check_storage(core, wish->project, err) < 0) ||
        await_pull(core, &pull, deadline, err) < 0 ||
        (found = image_lookup(core, &pull.target, project_id, ret, err)) < 0)
        return -1;
    if (!found)
        return fail_missing(err, "%s has just been removed", REFERENCE_TEXT(&pull.target.name));
    /* Under the same deadline, or the two waits would add up. */
    struct shape shape = shape_for(core, ret->row.digest, wish->vcpus, pull.isolation);
    return blueprint_await(core, &shape, deadline, NULL, err);
}

int image_resolve(struct core *core, const struct image_wish *wish, struct image_use *ret,
                  struct error *err)
{
    return resolve_by(core, wish, deadline_in(core->host.settings.image_wait_ms), ret, err);
}

int image_prepare_default(struct core *core, struct error *err)
{
    struct image_target target;
    if (image_target_of_wish(core, &(struct image_wish){0}, &target, err) < 0)
        return -1;
    /* Another may need a registry or fail to boot, and neither should keep the daemon down. */
    if (target.kind != TARGET_BUILT_IN)
        return 0;
    auto_image_use image = {0};
    if (resolve_by(core, &(struct image_wish){0}, NO_DEADLINE, &image, err) < 0)
        return -1;
    struct shape shape = shape_for(core, image.row.digest, 0, isolation_for(&core->host, NULL));
    if (blueprint_await(core, &shape, NO_DEADLINE, NULL, err) == 0)
        return 0;
    /* Nor should the object store, or a node that has yet to upload it. */
    if (!in_cluster(core) || (err->status != 503 && err->status != 409))
        return -1;
    log_line("the default image cannot be had for now: %s", err->message);
    return 0;
}
