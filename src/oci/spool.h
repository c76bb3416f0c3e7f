/* The content of an image's files waits in one unnamed file, so that a layer is read only once. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define SPOOL_CHUNK (128 * KIB)

/* Part of a file. */
struct span {
    int fd;
    int64_t offset, size;
};

struct spool {
    int fd;
    int64_t end;
};

int spool_add(struct spool *spool, struct bytes data, struct error *err);
int spool_add_hole(struct spool *spool, int64_t size, struct error *err);

/* What was added since the spool ended at `start`. */
static inline struct span spool_since(const struct spool *spool, int64_t start)
{
    return (struct span){spool->fd, start, spool->end - start};
}

/* Moves up to `max` bytes from the front of `rest` to the end of `into`. */
int span_take(struct span *rest, int64_t max, struct buf *into, struct error *err);

/* Gives the disk space of a part of the spool back, if that is worth a call. */
void span_release(struct span span);
