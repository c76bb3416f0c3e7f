/* A company's HTTP proxy, through which connections are made with CONNECT. */
#pragma once

#include "http/request.h"
#include "policy/address.h"

/* A zeroed one is valid, and means that there is no proxy. */
struct proxy {
    struct url url;
    struct buf credentials; /* in base64 */
    struct strings excepted_names;
    struct ranges excepted_ranges;
};

/* Takes the two settings. Either may be empty. */
int proxy_parse(const char *url, const char *exceptions, struct proxy *ret, struct error *err);
void proxy_free(struct proxy *proxy);
#define auto_proxy CLEANUP(proxy_free) struct proxy

static inline bool proxy_is_set(const struct proxy *proxy)
{
    return *proxy->url.host;
}

/* Each says whether that goes through the proxy. Loopback never does. The name is normalised. */
bool proxy_serves_name(const struct proxy *proxy, const char *name);
bool proxy_serves_address(const struct proxy *proxy, struct address address);

/* Turns a connection to the proxy into one to `target`, which is HOST:PORT. */
int proxy_tunnel(const struct proxy *proxy, int fd, const char *target, int64_t deadline,
                 struct error *err);

/* As http_connect, by the proxy where it serves. `extra_ca` joins the system's trust. */
struct http_conn *proxy_http_connect(const struct proxy *proxy, const struct url *url,
                                     const char *extra_ca, int64_t deadline, struct error *err);
