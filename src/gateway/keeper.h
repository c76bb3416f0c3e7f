/* The gateway's calls to its keeper, which is its only way out. */
#pragma once

#include "gateway/flow.h"

/*
 * Waits for the answer, and returns its kind. A socket that comes with it is connected by then.
 * A flow that is cancelled meanwhile gets REPLY_DENIED.
 */
enum reply_kind keeper_ask(struct flow *flow, struct request *request, struct reply *ret,
                           int *ret_socket);

void keeper_log(const struct event *event);
void keeper_note(const struct event *event);
void keeper_confirm(uint32_t configuration);

/* Waits for a message, and returns the descriptor that came with it, or -1. Exits at the end. */
int keeper_receive(struct reply *ret);

/* Hands an answer, and takes its socket, to the flow that waits for it. */
void keeper_deliver(const struct reply *reply, int socket_fd);
