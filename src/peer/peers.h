/* Connections between a cluster's nodes: HTTP over TLS, on which both ends prove who they are. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "http/conn.h"

#define NODE_UNREACHABLE "node_unreachable"

struct peers;

/* Whoever has the cluster's key is a node: the authority's own key is derived from it. */
struct peers *peers_open(const uint8_t key[KEY_SIZE], const char *node_id, struct error *err);

struct peer {
    const char *id, *address;
};

/* Takes `request`. Fails with the operation's own error, or with 503 node_unreachable. */
json_t *peer_call(struct peers *peers, struct peer peer, const char *operation, json_t *request,
                  int64_t deadline, struct error *err);

/* The other side of peer_call: answers the request whose head has been read. The caller flushes. */
typedef json_t *peer_answerer(void *context, const char *operation, const json_t *request,
                              struct error *err);
void peer_answer(struct http_conn *conn, peer_answerer *answerer, void *context);

/* Ends all connections to a node that is lost, so that nothing waits for it any longer. */
void peers_hang_up(struct peers *peers, const char *node_id);
