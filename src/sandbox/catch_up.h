/*
 * A change to a firewall is stored, and then sent to the sessions that it concerns. If a failure
 * may have come between the two, their nodes are marked, and each reads all its rules anew.
 */
#pragma once

#include "core/core.h"

/* With "", all nodes. */
int catch_up_mark(struct db *db, const char *node_id, struct error *err);

int catch_up_chore(struct core *core, struct error *err);
