#include "review/review.h"

#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"
#include "supply/pulls.h"
#include "supply/scratch.h"

struct saver {
    struct core *core;
    struct review_watcher watcher;
    int fd;
    int64_t size;
};

/* The bytes are not looked at here, only by the jailed tool that builds the image. */
static int save(void *context, struct bytes data, struct error *err)
{
    struct saver *saver = context;
    int64_t limit = saver->core->host.settings.image_size_limit;
    if ((int64_t)data.len > limit - saver->size)
        return fail_input(err, "the snapshot's files are over %" PRId64 " bytes (image-size-limit)",
                          limit);
    if (pull_check_space(saver->core, 0, err) < 0)
        return -1;
    if (io_write_at(saver->fd, data, saver->size) < 0)
        return fail_internal(err, "save the snapshot's files: %m");
    saver->size += (int64_t)data.len;
    return saver->watcher.tell(saver->watcher.context, saver->size, err);
}

int review_dump(struct core *core, const struct project *project, const struct snapshot *snapshot,
                struct review_watcher watcher, struct error *err)
{
    auto_fd fd = image_draft(core, err);
    auto_json *args = JSON("[s]", snapshot->overlay_options);
    struct scratch_job job = {
        .project = project,
        .shape = {.vcpus = project->max_vcpus == 1 ? 1 : DEFAULT_VCPUS,
                  .disk_bytes = snapshot->disk_bytes},
        .disks = &(struct scratch_disk){snapshot->layer_id, snapshot->disk_bytes},
        .disk_count = 1,
        .tool = "dump",
        .args = args,
        .receive = save,
        .context = &(struct saver){core, watcher, fd},
    };
    TEXT_COPY(job.shape.image.hex, snapshot->image_digest);
    return fd < 0 || scratch_run(core, &job, err) < 0 ? -1 : fd_take(&fd);
}
