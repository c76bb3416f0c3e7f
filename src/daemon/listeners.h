/* Where the API, published ports and a cluster's other nodes are served. */
#pragma once

#include "core/core.h"
#include "daemon/certificates.h"
#include "http/tcp.h"

struct listener {
    int fd;
    struct certificate *tls; /* NULL for plain HTTP */
    bool serves_api, serves_ports;
    bool serves_nodes; /* with TLS of their own, and both of the above for what they pass on */
};

/* The API's, the ports' and its twin on the other loopback address, the nodes', and the home's. */
#define LISTENERS_MAX 5

struct listeners {
    struct listener all[LISTENERS_MAX];
    size_t count;
    int home_fd;
};

#define LISTENERS_INIT ((struct listeners){.home_fd = -1})

/* Also tells `core` how it is reached. The caller holds the home's daemon lock. */
int listeners_open(struct core *core, struct listeners *ret, struct error *err);
void listeners_close(struct listeners *listeners);

/* Returns the socket of node-listen, if that and node-address are fit for a node. */
int listen_for_nodes(const struct settings *settings, char ret_bound[TCP_ADDRESS_SIZE],
                     struct error *err);
