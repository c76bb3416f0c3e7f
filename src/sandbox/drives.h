/* A drive is a named disk of a project: a chain of layers that outlives the sandboxes it serves. */
#pragma once

#include "core/core.h"

/* What is absent is NULL or 0. */
struct drive_wish {
    const char *name, *region;
    int64_t max_bytes;
};

/* Returns 1 if it made the drive, and 0 if it was there, with whatever region and size. */
int drive_ensure(struct core *core, const struct project *project, const struct drive_wish *wish,
                 struct drive *ret, struct error *err);

int drive_find(struct db *db, const char *project_id, const char *name_or_id, struct drive *ret,
               struct error *err);
int drive_get(struct core *core, const char *project_id, const char *name_or_id, struct drive *ret,
              struct error *err);

/* Returns 1 if a session writes the drive or is starting to, and 0 if not. */
int drive_find_writer(struct db *db, const char *drive_id, struct attachment *ret,
                      struct error *err);

/* If the session that writes the drive is ending, waits until it has let go. */
int drive_await_leaving_writer(struct core *core, const struct drive *drive, struct error *err);

/* Brings into the drive's stored layers all that its writer, if it has one, has written so far. */
int drive_capture(struct core *core, const struct drive *drive, struct error *err);

/* Stores a layer that the drive's writer has finished, on top of what the drive holds. */
int drive_add_layer(struct db *db, const char *drive_id, struct layer *layer, struct error *err);

int drive_check_written(const struct drive *drive, struct error *err);

/* The fork shares the source's layers. */
int drive_fork(struct core *core, const struct project *project, const char *source,
               const char *name, struct drive *ret, struct error *err);

int drive_delete(struct core *core, const char *project_id, const char *name_or_id,
                 struct drive *ret, struct error *err);

int64_t drive_disk_bytes(const struct drive *drive);

/* The path of an empty file system for the drive, which is made if the cache lacks it. */
json_t *drive_blank(const struct core *core, const struct drive *drive, struct error *err);
