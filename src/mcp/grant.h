/* What the person who starts the server allows. No tool has an argument that changes any of it. */
#pragma once

#include "client/client.h"

struct grant {
    struct client server;
    /* Starts the home's daemon if none runs. NULL for a remote server. */
    int (*start_daemon)(const struct home *home, struct client *ret, struct error *err);
    struct home home;

    json_t *config;  /* of every sandbox that the server makes, as a create takes it */
    json_t *network; /* its policy, as the API shows one */
    json_t *given;   /* the sandboxes that were handed over, as the API showed them */
    int64_t max_sandboxes, max_snapshots;
    bool allows_ports, allows_sudo;
    bool keeps_sandboxes;
    int64_t approval_ms; /* how long a person has to answer; 0 if commands need no yes */
};

/* Opens a client of the grant's server. */
static inline int grant_connect(const struct grant *grant, struct client *ret, struct error *err)
{
    *ret = client_copy(&grant->server);
    auto_client unused = {0};
    return grant->start_daemon ? grant->start_daemon(&grant->home, &unused, err) : 0;
}
