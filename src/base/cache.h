/* Folders in the cache. Each appears whole or not at all, and is built by one process at a time. */
#pragma once

#include "base/error.h"

/* Fills the empty folder `dir`. */
typedef int cache_builder(const char *dir, const void *context, struct error *err);

int cache_ensure(const char *entry, cache_builder *build, const void *context, struct error *err);

/* Removes all but the `keep` entries of `parent` that were last asked for. */
void cache_trim(const char *parent, size_t keep);
