/* Which public image stands for each of Vercel's managed names and old runtimes. */
#pragma once

#include "base/json.h"
#include "core/host.h"
#include "registry/reference.h"

#define DEFAULT_IMAGE_TAGGED DEFAULT_IMAGE_NAME ":latest"
/* With a runtime for its tag. */
#define RUNTIME_IMAGE_NAME "sandlot/runtime"

/* Returns sources by name, both as REFERENCE_TEXT spells them. `path` may be empty. */
json_t *managed_load(const char *path, const struct registry *usual, struct error *err);

/* Whether the name is one that only the server gives, be it in the table or not. */
bool managed_reserves(const struct reference *name);

struct managed_layout {
    const char *user, *cwd; /* `cwd` is NULL for the user's home */
};

struct managed_layout managed_layout(const struct reference *name);
