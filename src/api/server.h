/* Accepts API connections, and serves each on a thread of its own. */
#pragma once

#include <openssl/types.h>

#include "core/core.h"

/* Accepts one waiting connection, if there is one. `tls` is NULL for plain HTTP. */
void server_accept(struct core *core, int listener, SSL_CTX *tls);
