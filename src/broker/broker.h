/*
 * Terminates a guest's TLS for a domain that has rules, and applies them to each request.
 *
 * One thread serves one connection from the guest, with all the upstream ones that it needs. The
 * broker makes no socket and opens no file: it asks its caller, which also does all its waiting.
 */
#pragma once

#include <poll.h>

#include "policy/policy.h"

struct broker;

/*
 * Cheap, and cannot fail: keys and trust are loaded by the first connection. The descriptors are of
 * PEM files, and stay the caller's; they are only read with pread.
 */
struct broker *broker_new(const json_t *authority, const int *trust_fds, size_t trust_count);
void broker_free(struct broker **broker);

struct broker_event {
    const char *method;      /* NULL if no request is concerned */
    const struct rule *rule; /* that the request met, or NULL */
    bool refused;            /* by us; else a problem is the upstream's */
    const char *problem;     /* NULL if there is none; never holds a secret, a path or a query */
};

struct broker_host {
    /* As poll, until a deadline. Returns -1 once the flow is cancelled: then send nothing more. */
    int (*wait)(void *flow, struct pollfd *fds, size_t count, int64_t deadline);
    /* Returns a connected, non-blocking socket to the origin, or else to `forward_url`. */
    int (*dial)(void *flow, const char *forward_url, struct error *err);
    /* Appends the value of vercel-sandbox-oidc-token. */
    int (*token)(void *flow, const char *forward_url, struct buf *out, struct error *err);
    /* For each request that meets a rule or a problem, and for a handshake that fails. */
    void (*report)(void *flow, const struct broker_event *event);
    /* Bytes from and to the guest. */
    void (*count)(void *flow, size_t sent, size_t received);
};

struct broker_flow {
    const struct broker_host *host;
    void *flow;
    int guest_fd;       /* non-blocking; stays the caller's */
    struct bytes hello; /* what was already read from it */
    const char *name;   /* the SNI, normalised */
    uint16_t port;
    const struct domain *domain; /* flows that have the same one may share upstream connections */
};

/*
 * Every socket comes with SO_LINGER at 0, so that closing it is a reset; tcp_close_gently undoes
 * that. Returns whether the guest's connection ended in order.
 */
bool broker_serve(struct broker *broker, const struct broker_flow *flow);
