/*
 * An HTTP/2 session, as both the front and the back use it.
 *
 * A stream's window reopens only as the other side takes its body, which bounds what is held. The
 * connection's window is never the limit, so that a stalled stream cannot starve the others.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "broker/conduit.h"
#include "broker/exchange.h"

struct h2_stream {
    LIST_ENTRY(h2_stream) link;
    int32_t id;
    struct exchange *exchange;
    struct message *in, *out;
    size_t block_size, block_count; /* of the fields that are arriving */
    uint64_t credited;              /* of in->taken */
    bool is_wide;
    bool deferred; /* all of `out` so far is sent, and more is to come */
    bool head_sent, reset_sent, reset_received;
};

struct h2;

struct h2_role {
    bool is_server;
    int32_t wide_window; /* for the few streams that carry much */
    /* The peer opens a stream. A server's only. */
    void (*open)(struct h2 *h2, int32_t id);
    /* Returns false if it makes the message malformed. */
    bool (*pseudo_field)(struct h2_stream *stream, const char *name, const char *value);
    void (*head)(struct h2_stream *stream);
    void (*end)(struct h2_stream *stream); /* optional */
    /* Acts on what the other side did to the exchange. */
    void (*advance)(struct h2 *h2, struct h2_stream *stream);
    /* Must leave the exchange. */
    void (*close)(struct h2 *h2, struct h2_stream *stream, uint32_t code);
};

struct h2 {
    const struct h2_role *role;
    void *owner;
    struct conduit *conduit;
    nghttp2_session *session;
    LIST_HEAD(, h2_stream) streams;
    size_t wide_count;
    bool failed;
};

void h2_open(struct h2 *h2, const struct h2_role *role, void *owner, struct conduit *conduit);
/* Closes the streams that are left, through the role. */
void h2_close(struct h2 *h2);

/* Returns whether anything changed. */
bool h2_pump(struct h2 *h2);
bool h2_is_over(const struct h2 *h2);
/* Puts a GOAWAY into the conduit. */
void h2_take_leave(struct h2 *h2);

/* The caller sets its id. */
struct h2_stream *h2_stream_new(struct h2 *h2, struct exchange *exchange);
void h2_stream_reset(struct h2 *h2, struct h2_stream *stream, uint32_t code);

/* A header block to submit. The caller frees `items`. */
struct h2_block {
    nghttp2_nv *items;
    size_t count;
};

/* `fields` are a part of the message that the stream sends. */
struct h2_block h2_block_of(const struct h2_stream *stream, const struct header *pseudo,
                            size_t pseudo_count, struct bytes fields);

/* Returns `room`, made to send the stream's body and trailers, or NULL if it has none. */
nghttp2_data_provider *h2_body_of(struct h2_stream *stream, nghttp2_data_provider *room);
