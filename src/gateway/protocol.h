/*
 * What gateway and keeper say to each other, one struct in each packet. Both are the same file on
 * disk, so nothing here needs a version. The keeper believes none of it.
 */
#pragma once

#include "http/request.h"
#include "net/segment.h"
#include "policy/address.h"
#include "policy/name.h"

/* The descriptors that a gateway starts with. */
enum {
    GATEWAY_FD_LINK = 3,
    GATEWAY_FD_METER,
    GATEWAY_FD_SEGMENT, /* the first of enum segment_socket */
    GATEWAY_FD_COUNT = GATEWAY_FD_SEGMENT + SEGMENT_SOCKETS,
};

#define GATEWAY_CONNECTIONS_MAX 2048
#define GATEWAY_UDP_FLOWS_MAX 512
#define GATEWAY_LOOKUPS_MAX 256
#define GATEWAY_FLOWS_MAX (GATEWAY_CONNECTIONS_MAX + GATEWAY_UDP_FLOWS_MAX + GATEWAY_LOOKUPS_MAX)
#define GATEWAY_TRUST_FILES_MAX 4

/* In memory that both have mapped. Payload bytes, to and from the guest. */
struct meter {
    _Atomic int64_t ingress, egress;
};

enum verdict {
    VERDICT_ALLOWED,
    VERDICT_DENIED,
    VERDICT_FAILED,
    VERDICT_CLOSED,
    VERDICT_RESET,
    VERDICTS
};

enum protocol {
    PROTOCOL_TCP,
    PROTOCOL_TLS,
    PROTOCOL_POSTGRES,
    PROTOCOL_HTTP,
    PROTOCOL_UDP,
    PROTOCOL_DNS,
    PROTOCOL_ICMP,
    PROTOCOL_OTHER,
    PROTOCOLS
};

/* The least that a policy must allow for a flow. */
enum need {
    NEEDS_NO_RULE,
    NEEDS_DOMAIN,
    NEEDS_ADDRESS,
    NEEDS_EVERYTHING
};

#define DETAIL_SIZE 256

/* A line of the network log. What is zero or empty is left out. */
struct event {
    uint8_t verdict, protocol, need;
    uint16_t port;
    struct address address;
    char name[HOST_NAME_SIZE], rule[HOST_NAME_SIZE], detail[DETAIL_SIZE];
    int64_t sent, received;
};

enum request_kind {
    /* A socket to `address`, which the guest got for `name` if there is one; or else to `name`. */
    REQUEST_STREAM,
    REQUEST_DATAGRAMS, /* the same for UDP */
    REQUEST_FORWARD,   /* a socket to the forwardURL in `name` */
    REQUEST_TOKEN,     /* for that forwardURL */
    REQUEST_ADDRESSES, /* the IPv4 addresses of `name`; none if it is to get a stand-in */
    REQUEST_RECORDS,   /* a whole DNS response for `name`, and the type in `port` */
    REQUEST_LOG,       /* not answered */
    REQUEST_NOTE,      /* only its `need`; not answered */
    REQUEST_APPLIED,   /* the configuration `id` is in force; not answered */
};

struct request {
    uint32_t kind, id;
    union {
        struct {
            struct address address;
            uint16_t port;
            char name[URL_SIZE + sizeof((struct url *)0)->authority + sizeof "https://"];
        };
        struct event event;
    };
};

enum reply_kind {
    /* Answers. `data` says why, for all but the first. */
    REPLY_DONE, /* a socket may come with it, which could still be connecting */
    REPLY_DENIED,
    REPLY_FAILED,
    REPLY_UNREACHABLE,
    REPLY_NO_SUCH_NAME,
    /* Unasked, each with a file. */
    REPLY_TRUST,
    REPLY_CONFIGURE, /* JSON: policy, authority, opened, route */
};

/* Only as much of `data` as is used is sent. */
struct reply {
    uint32_t kind, id;
    struct address dialled;           /* zero if a proxy chose it */
    char rule[ADDRESS_TEXT_SIZE + 4]; /* that denied it */
    uint32_t len;
    char data[8 * KIB];
};

/* Names for what decides where no entry of the policy does. */
#define RULE_ALLOW_ALL "allow-all"
#define RULE_DEFAULT "default"
#define RULE_CLOSED "closed range"
#define REASON_DENIED_RANGE "the policy denies this range"
#define REASON_CLOSED "not a public address; only the operator can open it, with egress-allow"

static inline bool address_is_set(struct address address)
{
    return memcmp(&address, &(struct address){0}, sizeof address) != 0;
}
