/* Applies a domain's rules to a request. */
#pragma once

#include "broker/exchange.h"

/* Once its head is whole. Afterwards it has its response, or waits for an upstream. */
void apply_rules(struct exchange *exchange);

/* Once it has ended: a trailer must not bring back what the rule replaced. */
void apply_to_trailers(struct exchange *exchange);

/* Whether the rule, which may be NULL, sets this field on a request. */
bool rule_sets_field(const struct rule *rule, const char *name);
