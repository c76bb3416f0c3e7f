/* All bodies share one amount of the daemon's memory, and no token's may take over half of it. */
#pragma once

#include "base/error.h"

struct body_share {
    const char *token_id; /* outlives the share */
    size_t bytes;
};

/* Without room this is a 429, and the share stays as it was. */
int body_share_resize(struct body_share *share, size_t bytes, struct error *err);
void body_share_release(struct body_share *share);
