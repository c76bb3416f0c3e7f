/*
 * The guest's DNS server. No byte of a query goes further: the keeper is asked for a name and a
 * type, and only for a name that the policy allows.
 */
#pragma once

#include "gateway/flow.h"

void resolver_receive(const struct tuple *tuple, struct bytes query);

/* Serves the flow's connection. Returns whether it ended in order. */
bool resolver_serve_stream(struct flow *flow);
