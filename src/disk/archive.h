/*
 * An exported snapshot; only for the jailed tool. It is one zstd frame of, with big-endian numbers:
 *
 *   "SANDLOT-SNAPSHOT", and the version in 4 bytes
 *   the manifest's length in 4 bytes, and the manifest
 *   the disk's size in 8 bytes
 *   the image's length in 8 bytes, and the image
 *   for each 64 KiB of the disk that is not all zeros, in order: its number in 8 bytes, and itself
 *   8 bytes of 0xff
 *   the SHA-256 of all that, in 64 hexadecimal digits
 */
#pragma once

#include "disk/stack.h"

#define ARCHIVE_VERSION 1
#define ARCHIVE_MANIFEST_MAX MIB

int archive_write(int to_fd, struct bytes manifest, int image_fd, struct stack *disk,
                  struct error *err);

struct archive_limits {
    int64_t image_bytes, disk_size, layer_bytes;
};

/* What a failure says when the disk's content is past `layer_bytes`. */
#define ARCHIVE_TOO_FULL "its disk holds too much"

struct archive_parts {
    int manifest_fd, image_fd, layer_fd; /* empty files */
};

/* A bad archive fails with 400. Returns the disk's size. */
int64_t archive_read(int from_fd, const struct archive_limits *limits,
                     const struct archive_parts *parts, struct error *err);
