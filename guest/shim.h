/*
 * The layer between the image and the workspace, for the files that Sandlot adds to any image. They
 * never reach a snapshot, and unlike bind mounts they can be edited and replaced as any file can.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "wire/layout.h"

/*
 * Makes the folder that `path` leads to in the image, and gives that path without links. Each
 * folder on the way is as the image has it, since ours hides the image's. Returns -1 with errno.
 */
int shim_folder(const char *path, char ret_real[PATH_MAX]);

/* Creates a file in such a folder, for writing. */
int shim_create(const char *folder, const char *name);

/* Appends a file of the image. Links lead where they will in the sandbox. */
int shim_read_image(const char *path, size_t max, struct buf *into);
