/*
 * Approvals that belong to no node. Each is a sealed note, and is settled in a writer's turn. These
 * work as their namesakes in sandbox/approvals.h do.
 */
#pragma once

#include "access/approval.h"

int questions_add(struct core *core, const struct approval *approval, struct error *err);
json_t *questions_list(struct core *core, const struct token *token, struct error *err);
json_t *questions_get(struct core *core, const struct token *token, const char *id,
                      int64_t deadline, struct error *err);
json_t *questions_settle(struct core *core, const struct token *token, const char *id,
                         enum approval_status status, const char *via, struct error *err);

/* Withdraws those whose time is up, and forgets the settled ones. */
int questions_chore(struct core *core, struct error *err);
