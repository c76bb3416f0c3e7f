/*
 * Published ports: a reverse proxy from SUBDOMAIN.ports-domain to a port in a guest.
 *
 * Each request is routed by itself, and gets a connection of its own to the guest. So one
 * visitor's connection may serve many sandboxes, as it does behind a proxy, and nothing that a
 * guest sends can become part of another response.
 */
#pragma once

#include "core/core.h"
#include "http/conn.h"

/* Whether a host name, with or without a port, is under the ports domain. */
bool ingress_owns_host(const struct core *core, const char *host);

/* Whether the request names such a host. If so, the API must not see it. */
bool ingress_owns(const struct core *core, const struct http_conn *conn);

/* Answers the request whose head has been read. Returns false if the connection was reset. */
bool ingress_serve(struct core *core, struct http_conn *visitor);

/* Resets the connections that are using that port. */
void ingress_unpublish(const char *subdomain);
