/*
 * Copies this node's audit log into the store. The file is written first, so logging costs no
 * commit and goes on while the database is down.
 */
#pragma once

#include "core/core.h"

/* Returns 0 once the store has every whole line, and 1 if the deadline came first. */
int audit_ship(const struct core *core, int64_t deadline, struct error *err);
