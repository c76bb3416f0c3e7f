/*
 * This node's copies of stored files. Those that nothing here needs go, least recently used first,
 * and so do those whose rows are gone. The table `copies` follows what is left.
 */
#pragma once

#include "core/core.h"

int cache_start(struct core *core, struct error *err);

/* After a file has come, or may have become spare. It never waits. */
void cache_request(void);

/* The time of the last use is the file's atime, so that it outlasts the daemon. */
void cache_note_use(const char *path);

/* Evicts now, until `bytes` fit beside disk-reserve or nothing is left to evict. */
int cache_make_room(struct core *core, int64_t bytes, struct error *err);

/* The pool's image, which no row shows to be needed. It replaces the last, and may be empty. */
void cache_keep_image(struct digest image);
