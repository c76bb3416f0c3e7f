/* One approval, wherever it is kept: how it is shown, and the rules for asking and answering. */
#pragma once

#include "core/core.h"

#define APPROVAL_ID_PREFIX "apr_"
/* An asker that has not looked for so long has gone. A settled one is kept for as long. */
#define APPROVAL_ABSENCE_MS 60000
#define APPROVALS_MAX 512

enum approval_status {
    APPROVAL_PENDING,
    APPROVAL_APPROVED,
    APPROVAL_DENIED,
    APPROVAL_WITHDRAWN,
};

/* Only the asker can have passed the question on to an MCP client. */
#define APPROVAL_VIA_ELICITATION "elicitation"

struct approval {
    struct approval *next;
    enum approval_status status;
    json_t *shown;             /* without its status and text */
    json_t *for_log;           /* without secrets */
    struct token asker;        /* only its id and name count */
    struct project project;    /* only its id, name and team */
    int64_t deadline, seen_at; /* of one that is kept in memory */
};

/* With all that follow it. */
void approval_free(struct approval **list);
#define auto_approval CLEANUP(approval_free) struct approval *

json_t *approval_show(const struct approval *approval, const struct token *token);
json_t *approval_show_pending(const struct approval *list, const struct token *token);

/* Fills `err`, and returns NULL. */
void *approval_missing(const char *id, struct error *err);

/* Checks that a new one may join those of the list, and audits it. */
int approval_admit(struct core *core, const struct approval *list, const struct approval *approval,
                   struct error *err);

/* Each audits and changes its status. The caller keeps all others from doing so meanwhile. */
int approval_answer(struct core *core, struct approval *approval, const struct token *token,
                    enum approval_status status, const char *via, struct error *err);
void approval_time_out(struct core *core, struct approval *approval);
