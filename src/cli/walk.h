/* Visits a local file, or a folder and all that it holds. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* `inner` is the part of `path` below the top: "" or "/a/b". */
typedef int walk_visitor(const char *path, const char *inner, const struct stat *status,
                         void *context, struct error *err);

/* A folder comes before its content. No link is followed, except in `top` itself. */
int walk_tree(const char *top, bool honours_gitignore, walk_visitor *visit, void *context,
              struct error *err);
