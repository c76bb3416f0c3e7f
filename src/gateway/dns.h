/* DNS messages, as far as the guest's resolver needs them. */
#pragma once

#include "base/buf.h"
#include "policy/name.h"

#define DNS_PORT 53
#define DNS_DATAGRAM_MAX 512

struct dns_query {
    uint16_t id, flags, type;
    struct bytes question;     /* as it was sent; empty if it is malformed */
    char name[HOST_NAME_SIZE]; /* normalised; empty if no policy could allow it */
};

/* Returns -1 for what gets no answer, the rcode for a query that we do not serve, or 0. */
int dns_parse_query(struct bytes message, struct dns_query *ret);

/* Each appends a response. `addresses` are four bytes each, in network order. */
void dns_add_response(struct buf *out, const struct dns_query *query, int rcode,
                      struct bytes addresses);
/* Tells the client to ask again over TCP. */
void dns_add_truncated(struct buf *out, const struct dns_query *query);
/* Passes on another server's response to the same question. */
void dns_add_relayed(struct buf *out, const struct dns_query *query, struct bytes response);

bool dns_has_answers(struct bytes response);
