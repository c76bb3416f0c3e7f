/* Where a download goes. A file has mode 0600, and gets its name only once it is whole. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct target {
    int fd;
    char path[PATH_MAX];
    char draft[PATH_MAX]; /* empty for a pipe or a device, which is written to as it is */
};

/* Removes the draft, unless it was finished. */
void target_close(struct target *target);
#define auto_target CLEANUP(target_close) struct target
#define TARGET_INIT ((struct target){.fd = -1})

/* "-" is stdout. */
int target_open(const char *file, struct target *ret, struct error *err);
int target_finish(struct target *target, struct error *err);
