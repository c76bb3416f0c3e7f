/* Secrets are encrypted in the store, under a key that lies beside it. */
#pragma once

#include "core/core.h"

/* A key is only made for a new store: an old one's secrets would be lost without a word. */
int secrets_load_key(struct core *core, bool may_create, struct error *err);

/* Sets `*field` to the sealed form of a JSON object. `owner` is the id of the row that holds it. */
void secrets_seal(const struct core *core, const char *owner, const json_t *value, char **field);
json_t *secrets_open(const struct core *core, const char *owner, const char *sealed,
                     struct error *err);
