/* A file as an object: compressed and checksummed in pieces, which can be read side by side. */
#pragma once

#include "objects/bucket.h"

#define OBJECT_DAMAGED "object_damaged"

/* The object appears whole or not at all. Memory is bounded, and no temporary file is made. */
int packed_upload(struct bucket *bucket, const char *key, int fd, int64_t *ret_stored_bytes,
                  struct error *err);

/*
 * Fills the empty file with the same bytes, holes where they are zeros, and does not sync it. Each
 * piece is checked. A missing object is 404, and a wrong one, or a file past `max_bytes`, is 409
 * object_damaged.
 */
int packed_download(struct bucket *bucket, const char *key, int fd, int64_t max_bytes,
                    struct error *err);
