/*
 * The audit log of a whole cluster. Lines arrive from all nodes at once, and without a place.
 * Places are given out in a writer's turn, by the lines' times, and only ever after the last one.
 * So a cursor, which is a place, skips no line, however late that was shipped.
 */
#pragma once

#include "access/audit.h"

void audit_table_offer(void);

/* Each event has its `node`. */
int audit_table_read(const struct core *core, struct audit_query *query, json_t *into,
                     struct error *err);

/* Places the lines that have waited long, so that a reader never has many to place. */
int audit_table_chore(const struct core *core, struct error *err);
