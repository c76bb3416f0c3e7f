/* One request to a registry, or to a host that it points at. Each has a connection of its own. */
#pragma once

#include "net/proxy.h"
#include "registry/location.h"

/* For a connection, a response's head, or the next part of its body. */
#define PATIENCE_MS 30000

struct transport {
    const struct proxy *proxy;
    const char *extra_ca;
    bool allows_plain; /* anywhere; without it, only from loopback to loopback */
    /* If set, it makes every connection, and so can refuse some. Returns the socket. */
    int (*dial)(const void *context, const struct url *url, struct error *err);
    const void *dial_context;
};

struct asking {
    const char *authorization; /* for the first origin alone; may be "" */
    const char *headers;       /* whole lines, or "" */
    const char *form;          /* makes it a POST, which follows no redirect */
};

/* Follows redirects, and moves `location` along. Returns the connection with the head read. */
struct http_conn *transport_ask(const struct transport *transport, struct location *location,
                                const struct asking *request, struct error *err);

/* As http_read_more, but a body may end with its connection. */
int transport_read_more(struct http_conn *conn, int64_t deadline, struct error *err);
int transport_read_body(struct http_conn *conn, size_t max, struct error *err);

/* Turns a response that was not hoped for into an error, in the server's words if it has any. */
int transport_fail(struct http_conn *conn, const struct url *origin, struct error *err);
