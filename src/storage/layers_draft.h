/* A layer's file that the disk tool writes. It has no name until it is whole and durable. */
#pragma once

#include "core/core.h"

#define LAYER_FILE_PREFIX "lay_"

struct layer_draft {
    struct core *core;
    int fd;
    char file[ID_SIZE];
    bool is_stored; /* set once a row names the file, which is removed at the end otherwise */
};

void layer_draft_end(struct layer_draft *draft);
#define auto_layer_draft CLEANUP(layer_draft_end) struct layer_draft

int layer_draft_begin(struct core *core, struct layer_draft *ret, struct error *err);

/* Names the file, and describes it in `row`. */
int layer_draft_publish(struct layer_draft *draft, struct layer *row, struct error *err);
