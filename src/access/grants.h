/* The dashboard's links and sign-ins, for all nodes. The store has only their digests. */
#pragma once

#include "access/sign_ins.h"

/* `prefix` is that of the secret. */
int grants_add(const struct core *core, const char *prefix, const struct sign_in *grant,
               const char *token_id, struct error *err);

/* Returns 0 if there is none. Of those who spend one, only one finds it. */
int grants_find(const struct core *core, const char *prefix, const char *secret, bool spends,
                char ret_token_id[ID_SIZE], struct error *err);

int grants_chore(const struct core *core, struct error *err);
