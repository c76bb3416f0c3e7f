/* A flow's lines in the network log. */
#pragma once

#include "gateway/flow.h"

/* All that is known of the flow, for the caller to add to and to log. */
struct event report_event(const struct flow *flow, enum verdict verdict);

void report_denied(const struct flow *flow);
void report_allowed(const struct flow *flow);
/* The keeper did not give it a socket. */
void report_undialled(const struct flow *flow, const struct reply *reply);
void report_end(const struct flow *flow, bool in_order);

/* For what has no flow. */
void report_refusal(const struct tuple *tuple, enum verdict verdict, const char *why);

#define REASON_TOO_MANY "the sandbox has too many flows open"
