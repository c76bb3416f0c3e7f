/* Layer files that work in this process needs, whether or not a row names them. */
#pragma once

#include "core/core.h"

/* Held from reading a file's name in the store until it is pinned. */
extern pthread_mutex_t pins_lock;

/* The caller holds pins_lock. */
void pin_add(const char *file);

void pin_drop(const struct core *core, const char *file);
bool pin_exists(const char *file);

/* Unlinks a file that no row names any more, now or when its last pin is dropped. */
void pin_doom(const struct core *core, const char *file);

/* Unlinks a file that can be had again, unless it is pinned. Returns whether it did. */
bool pin_unlink_if_free(const struct core *core, const char *file);

/* One layer, without those below it. */
struct pinned_layer {
    struct core *core;
    struct layer row;
};

void layer_unpin(struct pinned_layer *pinned);
#define auto_pinned_layer CLEANUP(layer_unpin) struct pinned_layer

/* Returns 0 if it is gone. */
int layer_pin(struct core *core, const char *id, struct pinned_layer *ret, struct error *err);
