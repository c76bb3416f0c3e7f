/* Host names, and the patterns of a policy. */
#pragma once

#include "base/bytes.h"

#define HOST_NAME_SIZE 254

/*
 * Makes the one form in which a name is checked, resolved and logged: lower case, with no final
 * dot. Refuses all but labels of letters, digits, - and _, and what could be read as an address.
 */
bool name_normalise(struct bytes name, char out[HOST_NAME_SIZE]);

/* The same for a pattern, in which a whole label may be "*". */
bool pattern_normalise(const char *pattern, char out[HOST_NAME_SIZE]);

/* Both are normalised. A leading "*" stands for one label or more, any other for exactly one. */
bool pattern_matches(const char *pattern, const char *name);

/* Whether every name that `inner` matches is one that `outer` matches. */
bool pattern_covers(const char *outer, const char *inner);

/* Of two patterns that match one name: whether `a` says more about it. */
bool pattern_is_narrower(const char *a, const char *b);
