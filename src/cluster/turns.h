/* Changes to one sandbox happen in turn, on all nodes together. */
#pragma once

#include "core/holds.h"

struct turn {
    struct core *core;
    struct name_hold *hold;
    char project_id[ID_SIZE], name[NAME_SIZE];
    char ticket[ID_SIZE]; /* of its row in `holds`, in a cluster */
};

/* On one machine it cannot fail. A lost node's turn passes on, as that can commit nothing more. */
int turn_take(struct core *core, const char *project_id, const char *name, struct turn *ret,
              struct error *err);

void turn_end(struct turn *turn);
#define auto_turn CLEANUP(turn_end) struct turn
