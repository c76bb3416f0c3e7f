/* The home at one moment: a copy of its store, and a hold on every layer and image in that. */
#pragma once

#include "core/core.h"

struct moment {
    struct core *core;
    int64_t time;
    char folder[PATH_MAX]; /* has the copy, as STORE_FILE */
    struct store *store;   /* the copy, in which no session is running */
    struct db_rows layer_files;
    struct image_use *images;
    size_t image_count;
};

/* Seals what is running first. What it could not seal is added to `warnings`. */
int moment_take(struct core *core, json_t *warnings, struct moment *ret, struct error *err);

void moment_release(struct moment *moment);
#define auto_moment CLEANUP(moment_release) struct moment

/* At the daemon's start and end: removes the copies of backups that were cut off. */
void moments_sweep(const struct home *home);
