/* The server's RSA key, which signs the tokens of forwarded requests. It is made at first use. */
#pragma once

#include "core/core.h"

/* The "signer" member of a keeper's "network". */
json_t *signer_for(struct core *core, const struct sandbox *sandbox, struct error *err);

/* The public half, as a JWK. */
json_t *signer_public_key(struct core *core, struct error *err);
