/* Writes a backup's members: a tar stream in zstd, which ends with its own checksum. */
#pragma once

#include "backup/archive.h"
#include "backup/format.h"
#include "disk/sparse.h"

struct writer;

struct writer *writer_new(archive_sink *sink, void *context, const json_t *manifest,
                          struct error *err);
void writer_free(struct writer **writer);
#define auto_writer CLEANUP(writer_free) struct writer *

/* Paths are those in the home. A folder's ends with a slash, or is empty. */
int writer_add_folder(struct writer *writer, const char *path, struct error *err);

/* A file of which only the extents are kept. They are in order, and it may have none. */
struct file_shape {
    int64_t size, mtime;
    const struct extent *extents;
    size_t count;
};

/* writer_put must then give all of the extents' bytes. */
int writer_begin_file(struct writer *writer, const char *path, const struct file_shape *shape,
                      struct error *err);
int writer_put(struct writer *writer, struct bytes data, struct error *err);

int writer_finish(struct writer *writer, const json_t *report, struct error *err);
