/* One request to a registry, or to a host that it points at. Each has a connection of its own. */
#pragma once

#include "net/proxy.h"

#define PULL_ERROR "image_pull_failed"
#define fail_pull(err, ...) fail(err, 400, PULL_ERROR, __VA_ARGS__)
/* The same for what may pass if it is tried again. */
#define STATUS_PASSING 503
#define fail_passing(err, ...) fail(err, STATUS_PASSING, PULL_ERROR, __VA_ARGS__)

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

/* A URL whose path may be far longer than struct url holds, as signed ones are. */
struct location {
    struct url origin;
    struct buf path;
};

void location_free(struct location *location);
#define auto_location CLEANUP(location_free) struct location

/* `text` may be relative to `base`, which may be NULL. Refuses to go from there to plain HTTP. */
int location_parse(const struct transport *transport, const struct location *base, const char *text,
                   struct location *ret, struct error *err);

bool origin_is_loopback(const struct url *origin);
bool origins_are_equal(const struct url *a, const struct url *b);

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
