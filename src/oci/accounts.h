/* An image's /etc/passwd and the files like it: lines of fields with colons between them. */
#pragma once

#include "base/json.h"
#include "oci/tree.h"

/* Turns USER (empty, or a name or number, perhaps with ":group") into {user, uid, gid, home}. */
json_t *accounts_resolve(const struct tree *tree, const char *wanted, struct error *err);

struct account_file {
    const char *path;
    unsigned mode;       /* if it is created, */
    const char *initial; /* and what it then begins with; NULL leaves it missing */
    bool has_ids;
};

/* Puts `line` in place of those with its name, and ahead of others with its id. */
int accounts_put(struct tree *tree, const struct account_file *file, const char *line,
                 struct error *err);
