/* Emptying a node: it takes no more starts, stops its sandboxes, and uploads all that it has. */
#pragma once

#include "core/core.h"

/* Asks any present node to drain, or to be ready again. `ret` is its row after that. */
int drain_request(struct core *core, const char *id_or_name, bool drains, struct node *ret,
                  struct error *err);

/* Does this node's drain, if one has been asked for. */
int drain_chore(struct core *core, struct error *err);

/* For a shutdown. Gives up after two leases without progress, with its sandboxes stopped. */
int drain_to_leave(struct core *core, struct error *err);
