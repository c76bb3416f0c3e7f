/*
 * Makes this node's copy of a stored file whole: reads the one that is here, and otherwise
 * downloads it. Each has a thread, which all who want that file share. The caller keeps the file
 * pinned or in use until it has the outcome.
 */
#pragma once

#include "core/core.h"

/* What a copy must be like. */
struct replica {
    bool is_image;
    char name[DIGEST_SIZE]; /* a layer's file, or an image's digest */
    char object[ID_SIZE];
    char checksum[DIGEST_SIZE];
    int64_t file_bytes, size_bytes;
    int64_t mtime_ns; /* a layer's copy is given this once it is known to be whole and durable */
};

struct replica replica_of_layer(const struct layer *layer);
struct replica replica_of_image(const struct image *image);

#define REPLICA_PATH(core, replica)                                                                \
    ((replica)->is_image ? HOME_IMAGE(&(core)->host.home, (replica)->name)                         \
                         : HOME_LAYER(&(core)->host.home, (replica)->name))

/* Without reading it. */
bool replica_looks_whole(const struct core *core, const struct replica *replica);

/* Each reads all of it. The second does so with the object, and fails with 409 if that is wrong. */
bool replica_is_whole(const struct core *core, const struct replica *replica);
int replica_check_object(struct core *core, const struct replica *replica, struct error *err);

struct transfer;

struct transfer *transfer_join(struct core *core, const struct replica *replica);

/* Waits, and lets go of it. Returns 1 if the file was downloaded, and 0 if it was whole. */
int transfer_finish(struct transfer *transfer, struct error *err);
