/* Files on the host. Failures return -1 with errno. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buf.h"

/* A path that lives until the end of the enclosing block. One that is too long is empty. */
#define PATH(...) path_format((char[PATH_MAX]){0}, __VA_ARGS__)
const char *path_format(char *out, const char *format, ...) PRINTF(2, 3);

/* Appends the whole file; one of more than `max` bytes is EFBIG. */
int file_read(const char *path, size_t max, struct buf *into);

/* The number after `key` at the start of a line, as in /proc/meminfo. The key may be empty. */
int file_read_number(const char *path, const char *key, int64_t *ret);

/* Writes to a file that exists, such as a kernel setting. */
int file_set(const char *path, const char *text);

/* Creates or replaces a file so that a crash leaves either version whole. */
int file_replace(const char *path, struct bytes content, mode_t mode);

/* Into an empty file. Holes stay holes. */
int file_copy(int from_fd, int to_fd);
int file_sync(const char *path);
int file_sync_parent(const char *path);

/* Returns the open, exclusively locked file, which is created if need be. */
int file_lock(const char *path, bool wait);
/* Locks an open file once its other holders are gone. */
int file_lock_by(int fd, int64_t deadline);

bool file_exists(const char *path);

int dir_create(const char *path, mode_t mode);
/* The names in a directory, sorted, without those that begin with a dot. */
int dir_list(const char *path, struct strings *into);
/* Removes a tree, but never follows a link or enters a mount. A missing one is no failure. */
int dir_remove(const char *path);

struct disk_space {
    int64_t total, available;
};

int dir_space(const char *path, struct disk_space *ret);
