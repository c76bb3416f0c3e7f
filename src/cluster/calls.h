/* What nodes ask of each other. Nodes differ in release, so operations only ever gain members. */
#pragma once

#include "core/core.h"

/* Returns the answer, or NULL. */
typedef json_t *node_operation(struct core *core, const json_t *request, struct error *err);

/* Before the daemon serves. */
void node_offer(const char *name, node_operation *operation);

/* For the listener: runs what another node has asked for. */
json_t *node_answer(struct core *core, const char *name, const json_t *request, struct error *err);

/*
 * Takes `request`. The operation's own failure comes back as it was. A node that is absent or does
 * not answer is 503 node_unreachable. Call it with no connection to the store held.
 */
json_t *node_call(const struct core *core, const char *node_id, const char *name, json_t *request,
                  int64_t deadline, struct error *err);
