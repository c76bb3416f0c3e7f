/* The few IPv4 packets that the gateway reads and writes itself. The kernel does all of TCP. */
#pragma once

#include "base/buf.h"

/* A flow as the guest addressed it, in host order. */
struct tuple {
    uint8_t protocol;
    uint16_t guest_port, port;
    uint32_t address;
};

struct packet {
    struct tuple tuple; /* has ports only for TCP */
    struct bytes whole, payload;
    uint32_t sequence;
};

/*
 * Takes what the guest begins something with: a SYN, or the first fragment of another protocol.
 * Refuses all else, and what must not be answered with an ICMP error.
 */
bool packet_parse(struct bytes data, struct packet *ret);

/* Each appends one packet. */

/* The SYN once more, without any data, for the kernel. */
void packet_add_syn(struct buf *out, const struct packet *syn);
void packet_add_reset(struct buf *out, const struct packet *syn);
/* `code` is one of ICMP_DEST_UNREACH's. */
void packet_add_unreachable(struct buf *out, struct bytes cause, uint8_t code);
/* The headers of a datagram from the guest, as a `cause` for the above. */
void packet_add_datagram_head(struct buf *out, const struct tuple *tuple);

/* A packet that finds no room is lost, as on a wire. */
void packet_send(int fd, const struct buf *packet);
/* To the guest, in fragments if need be. */
void packet_send_datagram(int fd, const struct tuple *tuple, struct bytes payload);
