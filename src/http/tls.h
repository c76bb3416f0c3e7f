/* TLS 1.2 and later on non-blocking sockets. */
#pragma once

#include <openssl/types.h>

#include "base/buf.h"
#include "base/error.h"

/* PEM files. The certificate's file may hold its chain. */
SSL_CTX *tls_server_context(const char *certificate, const char *key, struct error *err);

void tls_context_drop(SSL_CTX **context);
#define auto_tls_context CLEANUP(tls_context_drop) SSL_CTX *

SSL *tls_accept(SSL_CTX *context, int fd, int64_t deadline);

/* The file with the CAs that this host trusts, or NULL. */
const char *tls_system_bundle(void);

/* PEM files; either may be "". */
struct tls_trust {
    const char *only;  /* in place of the system's trust */
    const char *extra; /* beside it */
};

/* Verifies the peer as `host`. */
SSL *tls_connect(int fd, const char *host, struct tls_trust trust, int64_t deadline,
                 struct error *err);

/* Verifies the peer as `context` says, and no name. */
SSL *tls_connect_with(SSL_CTX *context, int fd, int64_t deadline, struct error *err);

/* As read and write are, with EAGAIN. `ret_events` then says what to wait for. */
ssize_t tls_read(SSL *tls, void *into, size_t len, short *ret_events);
ssize_t tls_write(SSL *tls, const void *data, size_t len, short *ret_events);

void tls_close(SSL **tls);
