/* Where the API and published ports answer: TCP addresses, with or without TLS, and a socket. */
#pragma once

#include "core/core.h"
#include "daemon/certificates.h"

struct listener {
    int fd;
    struct certificate *tls; /* NULL for plain HTTP */
    bool serves_api, serves_ports;
};

/* The API's, the ports', the latter's twin on the other loopback address, and the home's socket. */
#define LISTENERS_MAX 4

struct listeners {
    struct listener all[LISTENERS_MAX];
    size_t count;
    int home_fd;
};

#define LISTENERS_INIT ((struct listeners){.home_fd = -1})

/* Also tells `core` how it is reached. The caller holds the home's daemon lock. */
int listeners_open(struct core *core, struct listeners *ret, struct error *err);
void listeners_close(struct listeners *listeners);
