/* One connection to or from another node. It fails within seconds if that node vanishes. */
#pragma once

#include "peer/peers.h"

/* Has no effect but its answer, which shows that the other end listens and has accepted us. */
#define PEER_PING_PATH "/ping"

struct peer_link;

struct http_conn *peer_link_conn(const struct peer_link *link);

/*
 * Lends a connection for one request: a kept one that is known to work, or else a new one. If it
 * fails, with 503 node_unreachable, the node has been asked nothing.
 */
struct peer_link *peer_link_open(struct peers *peers, struct peer peer, int64_t deadline,
                                 struct error *err);

/* After a whole response: keeps the connection for the next request, if it is keep_alive. */
void peer_link_finish(struct peer_link **link);

/* Of one that was lent and not finished, this is a reset: the request ends, and cannot come late.
 */
void peer_link_close(struct peer_link **link);
#define auto_peer_link CLEANUP(peer_link_close) struct peer_link *

/* Takes a socket that the nodes' listener has accepted. It never waits. */
struct peer_link *peer_link_accept(struct peers *peers, int fd);
/* Shakes hands. Returns false if the other end is no node of this cluster. */
bool peer_link_verify(struct peer_link *link);
