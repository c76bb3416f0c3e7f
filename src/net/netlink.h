/* Requests to the kernel's routing and netfilter tables. */
#pragma once

#include <linux/netlink.h>

#include "base/buf.h"

#define NETLINK_DEPTH_MAX 8

/* Messages that go out together. */
struct netlink {
    struct buf data;
    size_t open[NETLINK_DEPTH_MAX]; /* where the unfinished message and its nests begin */
    size_t depth;
    unsigned answers_due;
};

void netlink_free(struct netlink *batch);
#define auto_netlink CLEANUP(netlink_free) struct netlink

/* netlink_end ends the innermost message or nest. NLM_F_ACK makes netlink_send wait for it. */
void netlink_begin(struct netlink *batch, uint16_t type, uint16_t flags, struct bytes header);
void netlink_nest(struct netlink *batch, uint16_t type);
void netlink_end(struct netlink *batch);

void netlink_put(struct netlink *batch, uint16_t type, struct bytes value);
void netlink_put_text(struct netlink *batch, uint16_t type, const char *text);
void netlink_put_u32(struct netlink *batch, uint16_t type, uint32_t value);
void netlink_put_be32(struct netlink *batch, uint16_t type, uint32_t value);

#define BYTES_OF(value) bytes_of(&(value), sizeof(value))

/* Returns -1 with the first error as errno. `reply`, unless NULL, gets the last payload. */
int netlink_send(int protocol, const struct netlink *batch, struct buf *reply);
