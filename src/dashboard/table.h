/* What embed.py makes of the folder dashboard/. */
#pragma once

#include "dashboard/files.h"

struct named_web_file {
    const char *name;
    struct web_file file;
};

/* The last has no name. */
extern const struct named_web_file web_files[];
