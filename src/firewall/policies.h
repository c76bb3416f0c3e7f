/*
 * A network policy in the store. Its header values are secrets, so it takes two columns: the
 * response form in the clear, and the request form sealed. `owner` is the id of their row.
 */
#pragma once

#include "core/core.h"

/* Refuses a malformed policy, calling it `field`. NULL clears both columns. */
int policies_store(const struct core *core, const char *owner, const json_t *request,
                   const char *field, char **described, char **sealed, struct error *err);

/* Returns the request form. With none stored, that is allow-all. */
json_t *policies_load(const struct core *core, const char *owner, const char *described,
                      const char *sealed, struct error *err);
