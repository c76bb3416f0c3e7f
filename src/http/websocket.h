/* A WebSocket on an HTTP connection, for either side, driven by the caller's poll loop. */
#pragma once

#include <poll.h>

#include "http/conn.h"

#define WEBSOCKET_MESSAGE_MAX MIB

struct websocket;

/* Answers the request that was read on `conn`, or fails having sent nothing. */
struct websocket *websocket_accept(struct http_conn *conn, struct error *err);

/*
 * Ends a request that http_request_begin began, and waits for the upgrade. After a refusal it
 * returns NULL with the response's head read, and `conn->head_done` set.
 */
struct websocket *websocket_connect(struct http_conn *conn, int64_t deadline, struct error *err);

/* Leaves the connection to its owner. */
void websocket_free(struct websocket **socket);
#define auto_websocket CLEANUP(websocket_free) struct websocket *

struct websocket_message {
    bool is_text;
    struct bytes data; /* valid until the next websocket_receive */
};

/* Never waits. Returns 1 with a message, 0 if none has come, and -1 once the peer is gone. */
int websocket_receive(struct websocket *socket, struct websocket_message *ret);

/* Queues a message, and sends what the connection takes at once. */
void websocket_send(struct websocket *socket, bool is_text, struct bytes data);
void websocket_ping(struct websocket *socket);

/* Sends what it can without waiting. Returns the bytes still queued, or -1 if the peer is gone. */
ssize_t websocket_flush(struct websocket *socket);

/* What to wait for. Ask for input only after websocket_receive has returned 0. */
struct pollfd websocket_pollfd(const struct websocket *socket, bool wants_input);

/* Sends what is queued and a close frame, and waits for the peer's. `reason` may be empty. */
void websocket_close(struct websocket *socket, uint16_t code, const char *reason, int64_t deadline);

enum {
    WEBSOCKET_NORMAL = 1000,
    WEBSOCKET_REFUSED = 1008,
    WEBSOCKET_FAILED = 1011
};
