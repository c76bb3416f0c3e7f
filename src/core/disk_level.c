#include "core/disk_level.h"

#include "base/log.h"

/* By default the warning is above the reserve by a part of the disk. */
#define MARGIN_SHARE 10
#define MARGIN_MAX (20 * GIB)
/* So that a disk which hovers at the warning does not fill the log. */
#define RECOVERY_SHARE 16

struct disk_level disk_level_read(const struct host *host)
{
    const struct settings *settings = &host->settings;
    struct disk_space space = {0};
    dir_space(host->home.state, &space);
    struct disk_level level = {space.available, space.total, settings->disk_reserve};
    level.warning = settings->disk_warning
                        ? MAX(settings->disk_warning, level.reserve)
                        : level.reserve + MIN(level.total / MARGIN_SHARE, MARGIN_MAX);
    level.is_low = level.free < level.warning || level.total == 0;
    return level;
}

int disk_level_chore(struct core *core, struct error *err)
{
    static bool was_low;
    struct disk_level level = disk_level_read(&core->host);
    bool is_low =
        level.is_low || (was_low && level.free < level.warning + level.warning / RECOVERY_SHARE);
    if (is_low != was_low)
        log_event(is_low ? "disk is low" : "disk is no longer low",
                  JSON("{sI sI}", "freeBytes", (json_int_t)level.free, "reserveBytes",
                       (json_int_t)level.reserve));
    was_low = is_low;
    return 0;
}
