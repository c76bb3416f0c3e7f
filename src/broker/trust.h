/*
 * The authorities that upstreams are verified against. OpenSSL takes about 100 ms to parse a
 * system's bundle, so they are only indexed by subject, and parsed once a chain names them.
 */
#pragma once

#include <openssl/types.h>
#include <stddef.h>

struct trust;

/* From PEM files, with pread. What cannot be read is not trusted. */
struct trust *trust_load(const int *fds, size_t count);
void trust_free(struct trust **trust);

/* Makes a client's context demand a chain to one of them. `trust` must outlive it. */
void trust_enforce(struct trust *trust, SSL_CTX *context);
