/* What the daemon has told a keeper about its sandbox's network. Threads share it by reference. */
#pragma once

#include "gateway/protocol.h"
#include "net/proxy.h"
#include "policy/policy.h"

struct network {
    _Atomic int holders;
    json_t *source; /* docs/architecture.md lists its members */
    struct policy *policy;
    struct ranges opened, private_ranges;
    struct address source_address; /* zero if the host chooses */
    const char *interface;         /* or "" */
    struct proxy proxy;
};

struct network *network_parse(const json_t *source, struct error *err);

struct network *network_hold(struct network *network);
void network_release(struct network **network);
#define auto_network CLEANUP(network_release) struct network *

/* The part that the gateway may know, for REPLY_CONFIGURE. */
json_t *network_for_gateway(const struct network *network);

/* The last word on any address before it is dialled. If it is no, `reply` says why. */
bool network_reaches(const struct network *network, struct address address, uint16_t port,
                     struct reply *reply);

/* Whether the upstream proxy is to be used for it. */
bool network_proxies(const struct network *network, struct address address);

bool network_trusts_alike(const struct network *a, const struct network *b);

bool network_forwards_to(const struct network *network, const char *url);

/* Fills in an answer that is not REPLY_DONE, and returns false. */
bool reply_refuse(struct reply *reply, enum reply_kind kind, const char *format, ...) PRINTF(3, 4);
