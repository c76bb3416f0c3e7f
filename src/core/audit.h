/* The audit log: a file of JSON lines that is only ever appended to. */
#pragma once

#include "core/core.h"

/* Adds the time, the token and the project to `event`, which it takes. */
int audit_append(const struct core *core, const struct token *token, const struct project *project,
                 json_t *event, struct error *err);

struct audit_query {
    int64_t since;
    int64_t offset;            /* in the file; moves on, and ends as -1 at the file's end */
    size_t limit;              /* of events; the bytes that one call reads are bounded too */
    const json_t *project_ids; /* an object of those wanted, or NULL for all */
};

int audit_read(const struct core *core, struct audit_query *query, json_t *into, struct error *err);
