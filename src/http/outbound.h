/* What our own clients of HTTP share, however they came by their socket. */
#pragma once

#include "http/request.h"
#include "http/tls.h"

/* Takes the socket, which leads to the URL's host, and begins TLS on it if the URL asks. */
struct http_conn *http_conn_to(const struct url *url, int fd, struct tls_trust trust,
                               int64_t deadline, struct error *err);

/* Passes over interim responses. A 101 is one too, unless the request asked for an upgrade. */
int http_read_final_head(struct http_conn *conn, bool asked_upgrade, int64_t deadline,
                         struct error *err);

/* As http_read_more, but a body of no stated length ends with its connection. */
int http_read_more_or_end(struct http_conn *conn, int64_t deadline, struct error *err);
