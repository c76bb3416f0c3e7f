/* The dashboard's files, which are built into the program. */
#pragma once

#include "base/bytes.h"

struct web_file {
    const char *type;
    struct bytes content;
};

bool web_file_find(const char *name, struct web_file *ret);

/* Whole header lines, to send with each. */
extern const char web_file_headers[];
