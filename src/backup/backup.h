/* A backup of the whole home, taken while it is in use. */
#pragma once

#include "backup/archive.h"

/*
 * A disk that cannot be sealed, and a layer or image that is damaged, are only warnings in the
 * backup's report, so that all the rest is still saved. After a failure the bytes are no whole
 * file.
 */
int backup_write(struct core *core, archive_sink *sink, void *context, struct error *err);
