/* Writes one object: in one request if it is small, or else in parts, several at a time. */
#pragma once

#include "objects/bucket.h"

/* The most that 10,000 parts of 5 GiB hold. */
#define OBJECT_SIZE_MAX (10000 * 5 * GIB)

/* No more than `max_bytes` may be added. The key is not copied. */
struct object_writer *object_writer_new(struct bucket *bucket, const char *key, int64_t max_bytes);

/* Unless it was finished, this removes the parts, if the store can still be reached. */
void object_writer_free(struct object_writer **writer);
#define auto_object_writer CLEANUP(object_writer_free) struct object_writer *

int object_writer_add(struct object_writer *writer, struct bytes data, struct error *err);
int object_writer_finish(struct object_writer *writer, struct error *err);

/* Of all parts but the last. Some stores want them equal. */
int64_t object_part_size(int64_t max_bytes);

/* A missing one is no failure. */
int object_upload_abort(struct bucket *bucket, const char *key, const char *id, struct error *err);
