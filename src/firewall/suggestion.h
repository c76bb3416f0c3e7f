/* The tightest policy under which the flows that a sandbox made would get through again. */
#pragma once

#include "policy/policy.h"

struct suggestion {
    json_t *domains, *ranges; /* sets, as objects' keys */
    bool complete;
};

struct suggestion suggestion_new(void);
void suggestion_free(struct suggestion *suggestion);
#define auto_suggestion CLEANUP(suggestion_free) struct suggestion

/* Takes in one line of a keeper's record of what was used. */
void suggestion_add(struct suggestion *suggestion, const json_t *use);

/*
 * Returns {networkPolicy, complete, domainsWithRules}. Rules may hold secrets, so the policy has
 * none; the last member lists its domains that have some in `current`.
 */
json_t *suggestion_finish(const struct suggestion *suggestion, const struct policy *current);
