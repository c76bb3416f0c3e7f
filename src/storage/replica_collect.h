/*
 * Deletes doomed objects. Each node sees to those that it uploaded, and the first of the present
 * nodes also to the rest. It does no harm if several delete the same.
 */
#pragma once

#include "core/core.h"

int collect_start(struct core *core, struct error *err);

struct collected {
    int64_t objects, bytes;
};

/* For gc: those of all nodes and without grace, and also what is in the bucket and has no row. */
int collect_all(struct core *core, struct collected *ret, struct error *err);
