/* Watching the other nodes' beats, to find those that are lost. cluster/lease.h says why. */
#pragma once

#include "core/core.h"

/* After each refresh of the roster. Of the time since the last, at most `credit_max_ms` counts. */
void vigil_observe(struct core *core, int64_t credit_max_ms);

/* After a failed one. The others may have been unable to renew too, so their time begins anew. */
void vigil_reset(void);

/* Whether it has missed a renewal, and so is likely not to answer. */
bool vigil_suspects(const char *node_id);

/* Appends the `struct node` of each whose beat has stood still for two of its leases. */
void vigil_list_silent(struct buf *into);
