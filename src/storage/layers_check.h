/* Whether a layer's file is still what was sealed. */
#pragma once

#include "core/core.h"

#define LAYER_DAMAGED "layer_damaged"
#define IMAGE_DAMAGED "image_damaged"

enum check_depth {
    CHECK_QUICK,   /* size and mtime, and all the rest only if those differ or it was damaged */
    CHECK_CONTENT, /* the checksum too */
    CHECK_ALL,     /* and the structure, in a jail */
};

/* Fills in the sizes and the mtime of layer->file, and if asked its checksum. */
int layer_describe(struct core *core, struct layer *layer, bool with_checksum, struct error *err);

/* Checks all of a pinned layer, and sets or clears layer->damage. Stores only that. */
int layer_check_and_mark(struct core *core, struct layer *layer, struct error *err);

/*
 * Examines pinned layers and stores what it learns. Fails with 409 at the first damaged one. A
 * missing or damaged copy of a stored layer is fetched instead, as storage/replica_fetch.h says.
 */
int layers_check(struct core *core, struct layer *layers, size_t count, enum check_depth depth,
                 struct error *err);

/* After checked layers have been read: fails if a file has changed meanwhile. */
int layers_check_unchanged(struct core *core, struct layer *layers, size_t count,
                           struct error *err);

/* Reads all of an image's file. Returns what is wrong with it, or NULL. */
const char *image_file_problem(const struct core *core, const char *digest);
