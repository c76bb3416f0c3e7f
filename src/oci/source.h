/* The bytes of a blob that is gzip, zstd or plain, as its first bytes tell. */
#pragma once

#include <sys/types.h>

#include "base/crypto.h"
#include "oci/meter.h"
#include "oci/spool.h"

struct source;

/* What it yields is charged to the meter, and what it takes counts as progress. */
struct source *source_open(struct span blob, struct meter *meter, struct error *err);
void source_close(struct source **source);
#define auto_source CLEANUP(source_close) struct source

/* Returns the count, 0 at the end, or -1. */
ssize_t source_read(struct source *source, void *into, size_t len, struct error *err);

/* Reads what is left, and gives the digest of all that came out. */
int source_finish(struct source *source, struct digest *ret, struct error *err);

/* Of the bytes as they are. */
int digest_of_span(struct span span, struct digest *ret, struct error *err);
