/* Names, through the host's own resolver. The caller has checked them against the policy. */
#pragma once

#include "egress/network.h"

#define LOOKUP_ADDRESSES_MAX 12

struct lookup {
    struct address addresses[LOOKUP_ADDRESSES_MAX];
    size_t count;
    int failure; /* getaddrinfo's, if there are none */
};

/* Answers from what was found in the last seconds, if it can. */
struct lookup lookup_recent(const struct network *network, const char *name);

/* Whether a connection to the name is left to the upstream proxy. */
bool lookup_is_proxied(const struct network *network, const char *name, const struct lookup *found);

/* Says in `reply` why nothing was found. */
void lookup_explain(const struct lookup *found, struct reply *reply);

/* Each answers the request of that name. */
void lookup_addresses(const struct network *network, const char *name, struct reply *reply);
void lookup_records(const struct network *network, const char *name, uint16_t type,
                    struct reply *reply);
