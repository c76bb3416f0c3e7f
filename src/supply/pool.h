/*
 * Machines of the default shape that are started and exercised ahead of need. A machine serves one
 * sandbox, and never returns. The pool begins full, and then follows demand.
 */
#pragma once

#include "core/keepers.h"

enum pool_kind {
    POOL_BLANK, /* with an empty workspace mounted, for a create */
    POOL_BARE,  /* with none, for a resume */
    POOL_KINDS,
};

struct pool_report {
    int64_t ready, wanted;
    int64_t hits, misses;
};

int pool_start(struct core *core, struct error *err);
void pool_stop(struct core *core);

/* Replaces every machine, since the default image or the kernel has changed. */
void pool_renew(struct core *core);

/* A chore that does so when another node has changed the default image. */
int pool_follow_default(struct core *core, struct error *err);

bool pool_take(struct core *core, const struct shape *shape, enum pool_kind kind,
               struct keeper_handle *ret);

struct pool_report pool_report(struct core *core);
