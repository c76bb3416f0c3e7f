/* Private networks: ranges that the operator opens to some projects, and the way out to them. */
#pragma once

#include "core/core.h"

/* What is NULL stays as it is. */
struct network_wish {
    const char *source_address, *interface; /* "" clears */
    const json_t *ranges, *projects;        /* strings */
};

/* Running sessions have any of these changes once firewall_sync_network has followed it. */
int network_create(struct core *core, const char *name, const struct network_wish *wish,
                   struct error *err);
int network_update(struct core *core, const char *name, const struct network_wish *wish,
                   struct error *err);
int network_delete(struct core *core, const char *name, struct error *err);

int network_get(struct db *db, const char *name, struct network *ret, struct error *err);

/* An array of the names of the projects that may use it. */
json_t *network_projects(struct db *db, const char *name, struct error *err);

/* Returns 1 if the sandbox's network exists and its project may use it, and 0 if not. */
int network_find_granted(struct core *core, const struct sandbox *sandbox, struct network *ret,
                         struct error *err);
