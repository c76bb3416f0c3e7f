/*
 * Turns a backup into a home, or only verifies it. Each returns the backup's summary: see
 * backup/reader.h. A failure leaves nothing, and is 400 if the file is at fault.
 */
#pragma once

#include "backup/archive.h"

/* The home must be empty, and have no daemon. The summary may gain `settingsFile`. */
json_t *restore_home(const struct home *home, archive_source *source, void *context,
                     struct error *err);

/* Writes nothing but the store, in a folder of its own in `scratch`. */
json_t *restore_check(const char *scratch, archive_source *source, void *context,
                      struct error *err);
