/* The TLS server that a guest meets: it poses as any name, under the sandbox's authority. */
#pragma once

#include <openssl/types.h>

#include "base/json.h"

struct guest_tls;

/* NULL if the authority cannot be read. */
struct guest_tls *guest_tls_new(const json_t *authority);
void guest_tls_free(struct guest_tls **tls);

/* For a guest whose SNI must be `name`, which outlives the result. NULL if it cannot be signed. */
SSL *guest_tls_begin(struct guest_tls *tls, const char *name);
