#pragma once

#include "base/error.h"
#include "base/json.h"

/* Appends the JWT that goes with a forwarded request. `signer` has key, keyId and claims. */
int token_sign(const json_t *signer, const char *forward_url, struct buf *out, struct error *err);
