#include "storage/layers_tool.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "disk/qcow2.h"
#include "disk/tool.h"

/* For the tables of RUN_MAX disks of the largest size, or zstd's largest window. */
#define TOOL_MEMORY (256 * MIB)
#define WATCH_MS 50
/* Only against a tool that hangs: it has the lowest priority, and may copy terabytes. */
#define PATIENCE_MS (INT64_C(24) * 3600 * 1000)
#define EXIT_MS 60000
#define NUMBER_MAX 32

int64_t run_bytes(struct run run)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < run.count; i++)
        bytes += run.layers[i].size_bytes;
    return bytes;
}

int disk_job_start(struct core *core, const struct disk_job *job, struct tool *ret,
                   struct error *err)
{
    int fds[RUN_MAX + ARRAY_LEN(job->files)], result = 0;
    size_t opened = 0;
    if (job->run.count > RUN_MAX)
        return fail(err, 503, "unavailable", "its layers have yet to be merged; try again");
    for (; opened < job->run.count && result == 0; opened++) {
        const char *path = HOME_LAYER(&core->host.home, job->run.layers[opened].file);
        fds[opened] = open(path, O_RDONLY | O_CLOEXEC);
        if (fds[opened] < 0)
            result = fail_internal(err, "open %s: %m", path);
    }
    memcpy(fds + opened, job->files, sizeof job->files);
    struct tool_spec spec = {
        .argv = (const char *[]){"sandlot", DISK_TOOL, job->operation, job->arguments[0],
                                 job->arguments[1], job->arguments[2], NULL},
        .input_fd = job->input_fd,
        .output_fd = job->output_fd,
        .fds = fds,
        .fd_count = opened + job->file_count,
        .file_size_max = job->file_size_max,
        .memory_max = TOOL_MEMORY,
        .uid_base = (uid_t)core->host.settings.jail_uid_base,
    };
    if (result == 0)
        result = tool_start(&spec, ret, err);
    while (opened > 0)
        fd_drop(&fds[--opened]);
    return result;
}

int64_t disk_room(const struct core *core)
{
    struct disk_space disk;
    if (dir_space(core->host.home.state, &disk) < 0)
        return 0;
    return MAX(0, disk.available - core->host.settings.disk_reserve);
}

int disk_job_may_go_on(struct core *core, bool writes, struct error *err)
{
    if (writes && disk_room(core) == 0)
        return fail(err, 507, "no_capacity", "the host's disk is down to disk-reserve");
    HOLD(&core->lock);
    return core->closing ? fail(err, 503, "unavailable", "the daemon is shutting down") : 0;
}

int disk_job_finish(struct core *core, struct tool *tool, bool writes, struct error *err)
{
    /* Without events to wait for, this waits for the tool's stderr to close. */
    int64_t deadline = deadline_in(PATIENCE_MS);
    while (io_wait(tool->errors_fd, 0, deadline_in(WATCH_MS)) < 0 && monotonic_ms() < deadline)
        if (disk_job_may_go_on(core, writes, err) < 0)
            return -1;
    return tool_finish(tool, deadline_in(EXIT_MS), err);
}

int64_t disk_job_number(int fd, struct error *err)
{
    char text[NUMBER_MAX + 1] = {0};
    int64_t number;
    if (pread(fd, text, NUMBER_MAX, 0) < 0 || !text_to_int(text, 0, 2 * QCOW2_SIZE_MAX, &number))
        return fail_internal(err, "the disk tool gave no number");
    return number;
}

static int run_tool(struct core *core, const char *operation, struct run run, int output_fd,
                    int merged_fd, struct error *err)
{
    bool writes = merged_fd >= 0;
    struct disk_job job = {
        .operation = operation,
        .arguments = {PATH("%zu", run.count), *run.layers[0].parent_id ? "above" : "bottom"},
        .run = run,
        .files = {merged_fd},
        .file_count = writes,
        .input_fd = -1,
        .output_fd = output_fd,
        .file_size_max = writes ? MIB : NUMBER_MAX,
    };
    /* Twice, as the blocks of reference counts that a crash lost are written anew. */
    for (size_t i = 0; writes && i < run.count; i++)
        job.file_size_max += 2 * run.layers[i].file_bytes;
    auto_tool tool = {0};
    return disk_job_start(core, &job, &tool, err) < 0 ? -1
                                                      : disk_job_finish(core, &tool, writes, err);
}

int run_check_structure(struct core *core, struct layer *layer, struct error *err)
{
    return run_tool(core, "check", (struct run){layer, 1}, -1, -1, err);
}

int64_t run_measure(struct core *core, struct run run, struct error *err)
{
    auto_fd output = memfd_create("size", MFD_CLOEXEC);
    if (output < 0)
        return fail_internal(err, "create a file in memory: %m");
    return run_tool(core, "measure", run, output, -1, err) < 0 ? -1 : disk_job_number(output, err);
}

int run_merge_into(struct core *core, struct run run, int fd, struct error *err)
{
    return run_tool(core, "merge", run, -1, fd, err);
}
