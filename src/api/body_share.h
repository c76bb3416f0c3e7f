/* All bodies share one amount of the daemon's memory, and no project can take all of it. */
#pragma once

#include "base/error.h"

struct body_share {
    const char *holder; /* such as a project's id; it outlives the share */
    size_t bytes;
};

/* Without room this is a 429, and the share stays as it was. */
int body_share_resize(struct body_share *share, size_t bytes, struct error *err);
void body_share_release(struct body_share *share);
