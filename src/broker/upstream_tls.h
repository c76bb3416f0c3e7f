/* The TLS client that upstreams meet. It verifies each, and resumes sessions with them. */
#pragma once

#include <openssl/types.h>

#include "base/scope.h"

struct upstream_tls;

struct upstream_peer {
    char host[256];    /* a name or an address, which its certificate must have */
    char address[272]; /* HOST:PORT, under which its session is kept */
};

struct upstream_tls *upstream_tls_new(const int *trust_fds, size_t trust_count);
void upstream_tls_free(struct upstream_tls **tls);

/* `peer` outlives the result. NULL if no certificate could have its host. */
SSL *upstream_tls_begin(struct upstream_tls *tls, const struct upstream_peer *peer, bool offer_h2);
