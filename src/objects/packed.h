/* A file as an object: compressed and checksummed in pieces, which can be read side by side. */
#pragma once

#include "base/crypto.h"
#include "objects/bucket.h"

#define OBJECT_DAMAGED "object_damaged"

/*
 * The object appears whole or not at all. No temporary file is made: it holds 40 MiB in memory, and
 * for a file of terabytes a five-thousandth of it. `ret_checksum` covers the key and every stored
 * byte. Another release of zstd may give the same file another one.
 */
int packed_upload(struct bucket *bucket, const char *key, int fd, int64_t *ret_stored_bytes,
                  struct digest *ret_checksum, struct error *err);

/*
 * Fills the empty file with the same bytes, holes where they are zeros, and does not sync it. Each
 * piece is checked, and the whole against the upload's `checksum`, unless that is "". A missing
 * object is 404, and a wrong one, or a file past `max_bytes`, is 409 object_damaged.
 */
int packed_download(struct bucket *bucket, const char *key, const char *checksum, int fd,
                    int64_t max_bytes, struct error *err);
