#include "keeper/lease.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

/*
 * Not synced, for no keeper outlives the host, and a busy disk must not delay it. Written in place,
 * so that a full one cannot either; twice, so that a reader can tell if it saw half of a write.
 */
int lease_publish(const char *path, struct lease_times times)
{
    struct lease_times twice[2] = {times, times};
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? -1 : io_write_at(fd, bytes_of(twice, sizeof twice), 0);
}

static bool read_times(const char *path, struct lease_times *ret)
{
    struct lease_times twice[2];
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    for (int tries = 0; fd >= 0 && tries < 3; tries++) {
        if (pread(fd, twice, sizeof twice, 0) == sizeof twice &&
            memcmp(&twice[0], &twice[1], sizeof twice[0]) == 0) {
            *ret = twice[0];
            return true;
        }
    }
    return false;
}

void lease_watch_begin(const json_t *lease, struct lease_watch *ret)
{
    *ret = (struct lease_watch){.times.term = json_int_at(lease, "term")};
    TEXT_COPY(ret->path, json_text_at(lease, "path"));
}

bool lease_watch_has_lapsed(struct lease_watch *watch)
{
    if (!*watch->path || watch->has_lapsed || lease_clock_ms() < watch->times.stop_at)
        return watch->has_lapsed;
    struct lease_times renewed;
    if (read_times(watch->path, &renewed) && renewed.term == watch->times.term)
        watch->times = renewed;
    return watch->has_lapsed = lease_clock_ms() >= watch->times.stop_at;
}

int64_t lease_watch_deadline(const struct lease_watch *watch)
{
    if (!*watch->path)
        return NO_DEADLINE;
    int64_t at = watch->has_lapsed ? watch->times.kill_at : watch->times.stop_at;
    return deadline_in(at - lease_clock_ms());
}
