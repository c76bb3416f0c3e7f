/* Gives a public image the user and folders of Vercel's own, as image/build-image.sh does. */
#pragma once

#include "base/json.h"
#include "oci/tree.h"

#define MANAGED_HOME "/vercel"

/* Amends `env`, which has a PATH, and returns {user, uid, gid, home}. */
json_t *managed_adapt(struct tree *tree, const char *user, const char *cwd, json_t *env,
                      struct error *err);
