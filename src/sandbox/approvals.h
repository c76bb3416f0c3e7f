/*
 * Commands that wait for a person's yes. The daemon carries the question and the answer, and audits
 * both; it is the asker that holds the command back.
 *
 * One machine has them only in memory, and a cluster in its store, for no longer than they matter.
 * Each function that returns JSON returns the approval as that token may see it, or NULL.
 */
#pragma once

#include "access/approval.h"
#include "core/process_request.h"

#define APPROVAL_TEXT_MAX (64 * KIB)

struct approval_wish {
    const char *sandbox;
    const char *requester;
    struct process_wish process;
    const char *input; /* may be NULL */
    int64_t timeout_ms;
};

json_t *approval_ask(struct core *core, const struct token *token, const struct project *project,
                     const struct approval_wish *wish, struct error *err);

/* The pending ones that the token reaches, oldest first. */
json_t *approvals_list(struct core *core, const struct token *token, struct error *err);

/* Waits until the deadline for it to be settled. To its asker, this also keeps it from expiring. */
json_t *approval_get(struct core *core, const struct token *token, const char *id, int64_t deadline,
                     struct error *err);

json_t *approval_settle(struct core *core, const struct token *token, const char *id,
                        enum approval_status status, const char *via, struct error *err);
