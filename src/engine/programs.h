/* The installed programs that engines run. */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/error.h"

struct program {
    char path[PATH_MAX];
    char version[32];
};

#define FIRECRACKER_VERSIONS "1.16.1 or a later 1.16"

/* Each refuses a version that is not supported. */
int program_find_qemu(const char *name, struct program *ret, struct error *err);
int program_find_firecracker(const char *name, struct program *ret, struct error *err);

/* Appends what changes when the program is replaced. */
void program_describe(const char *path, struct buf *out);
