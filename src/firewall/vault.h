/* A project's named secrets. A value goes in, and comes out only on its way to a keeper. */
#pragma once

#include "core/core.h"

#define VAULT_SECRETS_MAX 100

struct secret_wish {
    const char *name, *value;
    const json_t *domains;       /* strings */
    const char *header, *prefix; /* NULL takes the default */
};

/* Running sessions have either change once firewall_sync_secret has followed it. */
int vault_set(struct core *core, const char *project_id, const struct secret_wish *wish,
              struct secret *ret, struct error *err);
int vault_delete(struct core *core, const char *project_id, const char *name, struct secret *ret,
                 struct error *err);

int vault_list(struct core *core, const char *project_id, struct db_rows *into, struct error *err);

/* All of them with their values, as firewall/injection.h takes them. */
json_t *vault_open(struct core *core, const char *project_id, struct error *err);
