/* Responses. They collect in conn->output until http_flush. */
#pragma once

#include "http/conn.h"

/* Whether the client knows chunks, interim responses and upgrades. */
bool http_speaks_1_1(const struct http_conn *conn);

/*
 * Gives the request an id, unless it has one, which its response then carries as X-Request-Id. The
 * client's own is kept if it is safe to log.
 */
const char *http_name_request(struct http_conn *conn);

/* For one who writes a response's head by hand: adds that header, if there is an id. */
void http_add_request_id(struct http_conn *conn);

/* `extra` is whole header lines, or "". */
void http_reply(struct http_conn *conn, int status, const char *type, const char *extra,
                struct bytes body);

void http_stream_begin(struct http_conn *conn, const char *type);
void http_stream_add(struct http_conn *conn, struct bytes data);
void http_stream_end(struct http_conn *conn);

/* A client may wait for leave to send its body, and this gives it. */
bool http_awaits_leave(const struct http_conn *conn);
void http_continue(struct http_conn *conn);

/* Before closing: a reset, caused by unread input, could destroy the response on its way. */
void http_linger(struct http_conn *conn);
