/* What commands get from an image: its user, folder and environment. */
#pragma once

#include "base/json.h"
#include "oci/tree.h"

/*
 * Returns {user, uid, gid, home, cwd, env}, and adds the cwd to the tree if it is missing. Unless
 * `managed_user` is empty, the tree gets that user, and USER and WORKDIR do not count.
 */
json_t *config_derive(struct tree *tree, const json_t *oci_config, const char *managed_user,
                      const char *managed_cwd, struct error *err);
