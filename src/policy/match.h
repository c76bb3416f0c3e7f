/* A rule's `match`: the conditions that a request must meet. */
#pragma once

#include "policy/rules.h"
#include "policy/target.h"

#define MATCH_ITEMS_MAX 32 /* in each of method, queryString and headers */

/* The match points into `value`. */
struct match *match_parse(const json_t *value, const char *field, struct error *err);
void match_free(struct match **match);

/* `match` may be NULL. */
size_t match_count_regexes(const struct match *match);

/*
 * Returns 1 if every reading of the request meets it and 0 if none does. Otherwise it fails.
 * `paths` starts empty, and keeps the readings for the next call.
 */
int match_test(const struct match *match, const struct rule_request *request,
               struct path_readings *paths, struct error *err);
