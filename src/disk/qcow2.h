/*
 * Writes new qcow2 files. Sandlot never reads one on the host: after a VMM has had it, it is
 * hostile. No header names a backing file; chains come from the database.
 */
#pragma once

#include "base/scope.h"

#define QCOW2_SIZE_MAX (16 * 1024 * GIB)

/* Writes a disk of `size` bytes to the empty `fd`, with the content of `raw_fd` unless it is -1. */
int qcow2_write(int fd, int64_t size, int raw_fd);

/* The most that a well-formed file for such a disk can grow to. */
int64_t qcow2_file_size_max(int64_t size);
