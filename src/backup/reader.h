/*
 * Reads a backup, which may be hostile, in bounded memory. It passes on only files and folders that
 * a home can have, and none is known to be whole until the end. Its refusals are 400.
 */
#pragma once

#include "backup/archive.h"
#include "backup/format.h"

struct reader;

struct reader *reader_new(archive_source *source, void *context, struct error *err);
void reader_free(struct reader **reader);
#define auto_reader CLEANUP(reader_free) struct reader *

/* Skips what is left of the last member. Returns 1 with the next, or 0 once all is verified. */
int reader_next(struct reader *reader, struct member *ret, struct error *err);

/* Returns 1 with the member's next block that is no hole, which lasts until the next call, or 0. */
int reader_read(struct reader *reader, off_t *ret_at, struct bytes *ret, struct error *err);

/* The manifest, and after the end also the report's `warnings`. */
json_t *reader_summary(const struct reader *reader);
