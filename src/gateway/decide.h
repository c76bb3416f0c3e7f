/* What a policy says of a flow. Pure functions. */
#pragma once

#include "gateway/hello.h"
#include "gateway/protocol.h"
#include "policy/policy.h"

/* What is known of a flow so far. */
struct facts {
    bool is_udp, is_postgres;
    struct address address; /* zero for a stand-in, which leads to `looked_up` */
    uint16_t port;
    char looked_up[HOST_NAME_SIZE]; /* the name for which the guest got that address, or "" */
    enum hello hello;
    char sni[HOST_NAME_SIZE];
};

enum action {
    ACTION_DENY,
    ACTION_INSPECT,   /* accept it, dial nothing, and ask again once there is a hello */
    ACTION_PASS,      /* to where the guest sent it */
    ACTION_PASS_NAME, /* to the SNI, wherever the guest sent it */
    ACTION_BROKER,
};

struct decision {
    enum action action;
    const char *rule;            /* lies in the policy, or is constant */
    const char *reason;          /* for a denial */
    const struct domain *domain; /* for the broker */
};

/* `opened` are the ranges that the operator has opened. The keeper knows more, and checks again. */
struct decision decide(const struct policy *policy, const struct ranges *opened,
                       const struct facts *facts);
