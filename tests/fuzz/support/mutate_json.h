/* Changes JSON so that it stays JSON. Most changes of bytes would get no further than Jansson. */
#pragma once

#include "base/buf.h"

typedef size_t byte_mutator(uint8_t *data, size_t len, size_t max);

/* Writes the input with one of its parts changed. Returns false if it picked one that is no JSON.
 */
bool mutate_json(struct bytes in, unsigned seed, byte_mutator *mutate_bytes, struct buf *out);
