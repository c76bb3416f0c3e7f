#pragma once

#include <limits.h>

#include "base/error.h"

struct qemu_install {
    char path[PATH_MAX];
    char version[32];
};

/* Finds the program, and refuses a version that is too old. */
int qemu_find(const char *name, struct qemu_install *ret, struct error *err);
