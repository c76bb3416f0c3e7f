/*
 * Choosing the nodes to ask for a start. It reads the roster in memory, which may be stale, so each
 * node's own admission has the last word.
 */
#pragma once

#include "capacity/admission.h"

struct placement_wish {
    json_t *regions;        /* in order */
    struct grant grant;     /* its memory and disk count */
    char layer_id[ID_SIZE]; /* that it starts from, or empty */
};

void placement_wish_free(struct placement_wish *wish);
#define auto_placement_wish CLEANUP(placement_wish_free) struct placement_wish

/* Lists nodes' ids, best first: a few of each region in turn. The first is charged with the start.
 */
int placement_choose(struct core *core, const struct placement_wish *wish, struct strings *into,
                     struct error *err);
