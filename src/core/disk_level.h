/* How full the home's file system is. It is low well before the reserve stops sandboxes. */
#pragma once

#include "core/core.h"

struct disk_level {
    int64_t free, total;
    int64_t reserve, warning; /* the free bytes below which nothing starts, and it is low */
    bool is_low;
};

/* Needs only host->home and host->settings. A disk that cannot be measured reads as full. */
struct disk_level disk_level_read(const struct host *host);

/* Logs it when the disk has become low, and when it no longer is. */
int disk_level_chore(struct core *core, struct error *err);
