/* Where the API answers: a TCP address, with or without TLS, and a socket in the home. */
#pragma once

#include <openssl/types.h>

#include "config/settings.h"

struct listeners {
    int tcp, local;
    int home_fd;
    SSL_CTX *tls; /* connections may use it until the process ends */
    char url[sizeof((struct daemon_address *)0)->url];
};

#define LISTENERS_INIT                                                                             \
    {                                                                                              \
        .tcp = -1, .local = -1, .home_fd = -1                                                      \
    }

/* The caller holds the home's daemon lock. */
int listeners_open(const struct home *home, const struct settings *settings, struct listeners *ret,
                   struct error *err);
void listeners_close(struct listeners *listeners);
