/* What sessions are using, on whichever node they run. */
#pragma once

#include "core/core.h"

void readings_offer(void);

/*
 * Returns {sandboxes}, with stats_describe's list for all nodes. In a cluster it also has
 * `unreachableNodes`, whose sandboxes are missing. Or NULL.
 */
json_t *readings_of_projects(struct core *core, const json_t *project_ids, struct error *err);

/* As stats_history. A node that does not answer is like a keeper that is stuck. */
json_t *readings_of_session(const struct core *core, const struct session *session, int64_t since);
