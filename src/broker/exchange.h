/*
 * One request and its response: all that a front, which faces the guest, shares with a back, which
 * faces an upstream. Neither calls the other; each looks at the exchange when its turn comes. It is
 * freed once both have left it.
 */
#pragma once

#include <sys/queue.h>

#include "broker/broker.h"
#include "broker/message.h"

/* How many a guest may have open on one connection. */
#define EXCHANGES_MAX 100

enum exchange_place {
    EXCHANGE_HERE,    /* no upstream has it or will, so the rest of its request is dropped */
    EXCHANGE_WAITING, /* for an upstream */
    EXCHANGE_CARRIED  /* by a back */
};

struct exchange {
    struct exchanges *all;
    TAILQ_ENTRY(exchange) queue;
    enum exchange_place place;
    int attempts;

    char method[32];
    struct buf host; /* which is not among the request's fields */
    const struct rule *rule;
    struct message request;
    bool wants_websocket;
    bool guest_finished; /* it has closed its sending side */
    bool abandoned;      /* by the front */

    int status;
    struct message response;
    struct buf interims; /* the 1xx heads that have come */
    size_t interims_taken;
    bool is_tunnel;    /* after a 101: both bodies are raw bytes, and end with their connections */
    bool is_cut;       /* the upstream broke off; the guest gets what came, then a reset */
    uint32_t cut_code; /* HTTP/2's */
};

/* Those of one connection from the guest. */
struct exchanges {
    const struct broker_flow *flow;
    TAILQ_HEAD(, exchange) waiting;
    size_t count;
};

/* For a front. */

struct exchange *exchange_new(struct exchanges *all);
void exchange_abandon(struct exchange **exchange);
void exchange_enqueue(struct exchange *exchange);
void exchange_report(const struct exchange *exchange, bool refused, const char *problem);

/* Responds with the rule's response. */
void exchange_answer(struct exchange *exchange, const struct rule *rule);
/* Responds with the error, and reports it. */
void exchange_refuse(struct exchange *exchange, const struct error *err);

bool exchange_take_interim(struct exchange *exchange, int *ret_status, struct bytes *ret_fields);
/* By the request's method and the response's status. */
bool exchange_forbids_body(const struct exchange *exchange);

/* For a back. */

/* NULL if it is bound for the origin. */
const char *exchange_forward_url(const struct exchange *exchange);
void exchange_carry(struct exchange *exchange);
/* Whether the front left before both messages were whole. */
bool exchange_is_cancelled(const struct exchange *exchange);

/* The status and the response's fields are in place. A 1xx head makes way for the next. */
void exchange_got_head(struct exchange *exchange);

/* Whether an upstream may see the request twice. */
bool exchange_is_repeatable(const struct exchange *exchange);

/* With each of these the back leaves. */

void exchange_release(struct exchange *exchange);
/* The guest gets a 502 or, if the response has begun, a reset. */
void exchange_fail(struct exchange *exchange, const char *problem);
void exchange_cut(struct exchange *exchange, uint32_t code, const char *problem);
/* Makes it wait for another upstream. If it is too late for that, the back still has it. */
bool exchange_retry(struct exchange *exchange);
