/*
 * The dashboard's sign-ins. A token's holder asks for a link, whose code a browser trades, once,
 * for a secret that acts as that token.
 *
 * They are only in memory. Another user's program can take the daemon's port once it has ended, and
 * so read what a browser keeps for that origin; by then that is worth nothing. A cluster
 * cannot have that, since they must work on every node.
 */
#pragma once

#include "core/core.h"

#define SIGN_IN_PREFIX "dash_"
#define SIGN_IN_CODE_PREFIX "link_"
/* Of links and sign-ins together, or in a cluster of each. One more ends the token's oldest. */
#define GRANTS_PER_TOKEN 64

struct sign_in {
    char secret[ID_SIZE];
    int64_t expires_at;
};

/* The secret that it gives is a link's code. */
int sign_in_offer(const struct core *core, const struct token *token, struct sign_in *ret,
                  struct error *err);

int sign_in_redeem(struct core *core, const char *code, struct token *ret_token,
                   struct sign_in *ret, struct error *err);

int sign_in_check(struct core *core, const char *secret, struct token *ret, struct error *err);
int sign_in_end(const struct core *core, const char *secret, struct error *err);
