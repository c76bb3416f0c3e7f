/*
 * Puts a project's named secrets into a policy. `secrets` is an object that has, for each name,
 * {value, header, prefix, domains}. No secret ever gets into a rule for a name outside its domains.
 */
#pragma once

#include "policy/policy.h"

/* How a transform's header value refers to a secret: this, its name, and "}}". */
#define INJECTION_REFERENCE "{{secret:"

/* Fails, and says why, if a reference cannot be filled. */
int injection_check(const struct policy *policy, const json_t *secrets, struct error *err);

/*
 * Returns a request form that allows exactly what `policy` does. References are filled in, and a
 * header with one that cannot be is left out. The secrets in the array `attached` add their
 * headers wherever the policy allows their domains; those that do not exist add nothing.
 */
json_t *injection_apply(const struct policy *policy, const json_t *secrets, const json_t *attached,
                        struct error *err);
