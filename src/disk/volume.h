/*
 * A chain as a disk that can be read and written, for the block server. Only the top layer changes,
 * and it only grows: a cluster that is discarded keeps its place, as a hole. Calls fail with errno.
 *
 * Tables reach the file in a commit, after the data that they point to. So a crash at any moment
 * leaves a well-formed layer with all that was committed.
 */
#pragma once

#include "disk/stack.h"

struct volume {
    struct stack stack;
    bool is_writable, is_unsynced;
    int64_t clusters, counted; /* that the top has, and of those the ones with a reference count */
    struct slice **slices;     /* by their place on the disk; NULL until one is needed */
    struct slice *loaded;
    size_t loaded_count;
};

/* Takes the descriptors, bottom first. A top that is to be written must be as qcow2.h made it. */
int volume_open(const int *fds, size_t count, bool is_writable, struct volume *ret,
                struct error *err);
/* After a failure too. It commits nothing. */
void volume_close(struct volume *volume);

int volume_read(struct volume *volume, void *into, size_t len, int64_t offset);
int volume_write(struct volume *volume, struct bytes data, int64_t offset);
/* The range then reads as zeros, and takes as little of the host's disk as it can. */
int volume_clear(struct volume *volume, struct extent range);
int volume_commit(struct volume *volume);

/* Commits, and puts a new top on. The old one is read through `reader`. Takes both. */
int volume_cover(struct volume *volume, int top, int reader, struct error *err);
