#pragma once

#include <stddef.h>

/* SQL scripts; the first is version 1. A released one never changes. */
extern const char *const migrations[];
extern const size_t migration_count;
