/*
 * What a node knows of a request that it passes on, and the request itself does not say. It is the
 * first header, as a JSON object. Only the nodes' listener opens one, and only in that place, so a
 * client's header of the same name means nothing. Nodes differ in release, so it only gains
 * members.
 */
#pragma once

#include "http/conn.h"
#include "http/tcp.h"

/* Has the client's address, and whether it uses TLS. The caller adds the rest. */
json_t *envelope_for(const struct http_conn *client);
void envelope_write(const json_t *envelope, struct buf *out);

/* Moves it from the headers to conn->envelope. Returns false if the request has none. */
bool envelope_open(struct http_conn *conn);

/* Of the one who made the request, also if a node passed it on. See tcp_remote_host. */
void http_client_address(const struct http_conn *conn, char ret[TCP_ADDRESS_SIZE]);
bool http_client_uses_tls(const struct http_conn *conn);
