/*
 * Tokens. Each is shaped as a JWT, because the official clients read their team and project from
 * it, but it is checked by its hash in the store. So it can be revoked, and no key can forge one.
 */
#pragma once

#include "core/core.h"

/* Makes the first project, and a token for it unless the home's token file holds a valid one. */
int access_bootstrap(struct core *core, struct error *err);

int access_check(struct core *core, const char *token, struct project *ret, struct error *err);
