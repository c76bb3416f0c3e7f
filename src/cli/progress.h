/* Counts what is copied, and shows it on stderr if that is a terminal. */
#pragma once

#include "base/scope.h"

struct progress {
    const char *label; /* may be NULL */
    int64_t files, bytes;
    int64_t total_bytes; /* 0 if it is not known */
    bool visible;
    int64_t began, drawn;
};

struct progress progress_begin(bool silent);
void progress_add(struct progress *progress, int64_t bytes);
/* Clears the line. */
void progress_end(struct progress *progress);
