#include "capacity/admission.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/text.h"
#include "capacity/quotas.h"
#include "cluster/lease.h"

/* What a starting machine touches, with some to spare. */
#define START_MEMORY (192 * MIB)
#define BALLAST_BYTES (16 * MIB)
#define BALLAST(core) PATH("%s/ballast", (core)->host.home.state)

#define fail_no_room(err, ...) fail(err, 429, "no_capacity", __VA_ARGS__)

struct grant grant_for(const struct sandbox *sandbox)
{
    struct grant grant = {.vcpus = sandbox->vcpus,
                          .memory = sandbox->vcpus * MEMORY_MB_PER_VCPU * MIB,
                          .disk = sandbox->disk_bytes};
    TEXT_COPY(grant.project_id, sandbox->project_id);
    return grant;
}

static int check_free(const struct core *core, int64_t starting, struct disk_space *ret_disk,
                      struct error *err)
{
    const struct host *host = &core->host;
    int64_t available_kib;
    if (file_read_number("/proc/meminfo", "MemAvailable:", &available_kib) < 0 ||
        dir_space(host->home.state, ret_disk) < 0)
        return fail_internal(err, "measure the host's free space: %m");

    int64_t needed = (starting + 1) * START_MEMORY;
    if (available_kib * KIB < needed)
        return fail_no_room(err, "the host has only %" PRId64 " MB of memory free",
                            available_kib / KIB);
    if (cgroup_anonymous_bytes(&host->cgroup) + needed > host->memory_limit)
        return fail_no_room(err, "sandboxes have reached memory-limit (%" PRId64 " MB)",
                            host->memory_limit / MIB);
    if (ret_disk->available < host->settings.disk_reserve)
        return fail_no_room(err, "the host has %" PRId64 " MB of disk free, less than disk-reserve",
                            ret_disk->available / MIB);
    return 0;
}

int admission_check_free(const struct core *core, struct error *err)
{
    struct disk_space disk;
    return check_free(core, 0, &disk, err);
}

static void promise(struct core *core, struct grant grant, int sign)
{
    core->promised_memory += sign * grant.memory;
    core->promised_disk += sign * grant.disk;
    core->admitted += sign;
    quota_count_running(core, grant.project_id, grant.vcpus, sign);
}

int admission_request(struct core *core, const struct project *project, struct grant grant,
                      struct error *err)
{
    int64_t overcommit = core->host.settings.overcommit;
    struct disk_space disk;
    HOLD(&core->lock);
    if (core->closing)
        return in_cluster(core) ? fail_no_room(err, "the node is shutting down")
                                : fail(err, 503, "unavailable", "the daemon is shutting down");
    if (lease_check(core, err) < 0 || quota_check_start(core, project, grant.vcpus, err) < 0 ||
        check_free(core, core->starting, &disk, err) < 0)
        return -1;
    bool memory_fits =
        (core->promised_memory + grant.memory) / overcommit <= core->host.memory_limit;
    bool disk_fits = (core->promised_disk + grant.disk) / overcommit <= disk.total;
    if (!memory_fits || !disk_fits)
        return fail_no_room(err,
                            "no room beside the %" PRId64 " running sandboxes: that would promise "
                            "more %s than overcommit (%" PRId64 " times) allows",
                            core->admitted, memory_fits ? "disk" : "memory", overcommit);
    promise(core, grant, 1);
    core->starting++;
    return 0;
}

void admission_describe(struct core *core, struct node *node)
{
    int64_t overcommit = core->host.settings.overcommit;
    struct disk_space disk = {0};
    bool is_full = check_free(core, 0, &disk, &(struct error){0}) < 0;
    HOLD(&core->lock);
    node->sandboxes = core->admitted;
    node->memory_bytes = core->host.memory_limit;
    node->promised_memory = core->promised_memory;
    node->memory_room = is_full ? 0 : node->memory_bytes * overcommit - core->promised_memory;
    node->disk_room = disk.total * overcommit - core->promised_disk;
}

void admission_started(struct core *core)
{
    HOLD(&core->lock);
    core->starting--;
    if (core->closing)
        pthread_cond_broadcast(&core->changed);
}

void admission_adopt(struct core *core, struct grant grant)
{
    HOLD(&core->lock);
    promise(core, grant, 1);
}

void admission_release(struct core *core, struct grant grant)
{
    promise(core, grant, -1);
}

void admission_close(struct core *core)
{
    HOLD(&core->lock);
    core->closing = true;
    while (core->starting > 0)
        pthread_cond_wait(&core->changed, &core->lock);
}

static bool has_free(const struct core *core, int64_t bytes)
{
    struct disk_space disk;
    return dir_space(core->host.home.state, &disk) == 0 && disk.available >= bytes;
}

void admission_restore_ballast(const struct core *core)
{
    if (file_exists(BALLAST(core)) || !has_free(core, 4 * BALLAST_BYTES))
        return;
    auto_fd fd = open(BALLAST(core), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && posix_fallocate(fd, 0, BALLAST_BYTES) != 0)
        unlink(BALLAST(core));
}

void admission_drop_ballast_if_full(const struct core *core)
{
    if (!has_free(core, BALLAST_BYTES))
        unlink(BALLAST(core));
}
