/* JSON-RPC messages on stdin and stdout, one to a line. Nothing else writes to stdout. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
};

/* Returns the JSON in a line that is not empty, or NULL. It may change the line. */
json_t *transport_parse(struct buf *line, struct error *err);

/* Returns the next message, or NULL at the end. It answers lines that are too long or not JSON. */
json_t *transport_receive(void);

/* Takes `message`, and adds its version. Any thread may send. */
void transport_send(json_t *message);

/* The process gets this signal when stdin ends or stdout breaks. */
#define TRANSPORT_CLOSED SIGPIPE

/* Collects the responses to an array of requests. They go out when its last holder lets go. */
struct batch;
struct batch *batch_new(void);
struct batch *batch_hold(struct batch *batch);
void batch_release(struct batch *batch);

/* `batch` may be NULL, and for an error `id` too. The first takes `result`. */
void transport_reply(struct batch *batch, const json_t *id, json_t *result);
void transport_refuse(struct batch *batch, const json_t *id, enum rpc_error code,
                      const char *message);
