/* Unpacks an archive from a guest, which may be hostile. */
#pragma once

#include "cli/progress.h"
#include "wire/tar.h"

/*
 * The first entry, ".", becomes `name` in the folder `parent_fd`, and the others go below it.
 * Nothing else is touched: no link is followed, whether it came in the archive or was there, and a
 * file is replaced, never written to. Modes lose their special bits and obey the umask.
 */
int extract_archive(struct tar_reader *reader, int parent_fd, const char *name,
                    struct progress *progress, struct error *err);
