/*
 * Answers what a gateway asks for. Each request is checked against the policy here, so a gateway
 * that a guest has taken over gets no more than an honest one.
 */
#pragma once

#include "egress/network.h"

/* Whether answering may take a wait for some other host. */
bool request_is_slow(const struct network *network, const struct request *request);

/* Returns the socket that goes with the answer, or -1. */
int request_answer(const struct network *network, const struct request *request, struct reply *ret);
