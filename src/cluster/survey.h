/* One question for many nodes, asked side by side. */
#pragma once

#include "core/core.h"

/*
 * Asks each node whose id is a key of `requests` for the operation, with that key's value. Returns
 * the answers by id. It lacks those of nodes that failed, or had not answered by the deadline.
 */
json_t *survey_some(const struct core *core, const char *operation, const json_t *requests,
                    int64_t deadline);

/*
 * The same for all other nodes that should be there, or NULL. Appends the {id, name} of each that
 * gave no answer to `silent`, unless that is NULL.
 */
json_t *survey_others(const struct core *core, const char *operation, const json_t *request,
                      int64_t deadline, json_t *silent, struct error *err);
