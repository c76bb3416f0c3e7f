/* A disk as a machine needs it: the files of a layer and of all those below it. */
#pragma once

#include "storage/compaction.h"
#include "storage/layers.h"
#include "storage/layers_check.h"

struct chain {
    struct core *core;
    struct layer *layers; /* bottom first */
    size_t count;
    json_t *paths; /* of their files, as a keeper takes them */
};

/*
 * The files stay on disk until chain_close, whatever is merged or deleted meanwhile. They get the
 * quick check of storage/layers_check.h: a failure is 409 layer_damaged, and names the file. A
 * layer whose row is gone is 404, and an empty id gives an empty chain. Call it with no connection
 * held. In a cluster they are fetched if need be, after a bounded wait for those that are being
 * uploaded.
 */
int chain_open(struct core *core, const char *layer_id, struct chain *ret, struct error *err);

int chain_open_checked(struct core *core, const char *layer_id, enum check_depth depth,
                       struct chain *ret, struct error *err);

/* The same without any check, so that in a cluster the files may be missing. */
int chain_pin(struct core *core, const char *layer_id, struct chain *ret, struct error *err);

void chain_close(struct chain *chain);
#define auto_chain CLEANUP(chain_close) struct chain
