/* The listeners' certificates, which follow their files for as long as the daemon runs. */
#pragma once

#include <openssl/types.h>

#include "base/error.h"

/* It lasts until the process ends. */
struct certificate;

/* `prefix` is that of its two settings. All three strings must last too. */
struct certificate *certificate_open(const char *prefix, const char *chain_path,
                                     const char *key_path, struct error *err);

/* Has `other` shown to a client whose name `matches`. Before any handshake. */
struct certificate_choice {
    struct certificate *other;
    bool (*matches)(const void *context, const char *name);
    const void *context;
};

void certificate_add_choice(struct certificate *certificate, struct certificate_choice choice);

/* A connection keeps the certificate that it began with. Returns NULL if the handshake fails. */
SSL *certificate_accept(struct certificate *certificate, int fd, int64_t deadline);

/* From now on, files that have changed are read again. */
int certificates_watch(struct error *err);

/* Has all of them read again soon, changed or not. It never waits. */
void certificates_reload(void);
