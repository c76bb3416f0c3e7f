/* A request or a response on its way through, in no version's form. One side adds, one takes. */
#pragma once

#include "broker/fields.h"

struct message {
    struct buf line; /* a request's target, or a response's reason phrase */
    struct buf fields;
    struct buf trailers;  /* whole only once it has ended */
    struct buf hop_names; /* what its head listed in Connection */
    struct buf unindexed; /* as fields: the names that came over HTTP/2 as never to be indexed */
    struct bytes body;    /* added and not yet taken; in `store`, or else in a rule */
    struct buf store;
    uint64_t taken;
    bool has_head, ended;
};

void message_free(struct message *message);

/* HTTP/1 stops reading without it. HTTP/2 is held back by its windows. */
bool message_has_room(const struct message *message);
void message_add(struct message *message, struct bytes data);
/* Up to `max` bytes, which last until the next are added. */
struct bytes message_take(struct message *message, size_t max);

/*
 * Drops the fields for transport and those that Connection names: from the head now, which keeps
 * its Content-Length, and from the trailers at its end.
 */
void message_drop_hop_by_hop(struct message *message);

/* Marks it as whole, and drops the trailers that only a head may have. */
void message_end(struct message *message);

/* Whether it is known that nothing follows the head. */
bool message_is_bare(const struct message *message);
