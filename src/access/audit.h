/*
 * The audit log: a file of JSON lines that is only ever appended to. A cluster reads the copy in
 * its store, which access/audit_table.h describes.
 */
#pragma once

#include "core/core.h"

/* Adds the time, the token and the project to `event`, which it takes. */
int audit_append(const struct core *core, const struct token *token, const struct project *project,
                 json_t *event, struct error *err);

/* Returns once no line that was begun before is still being written. */
void audit_await_writer(void);

struct audit_query {
    int64_t since;
    int64_t offset;            /* in the log; moves on, and ends as -1 at the log's end */
    size_t limit;              /* of events; the bytes that one call reads are bounded too */
    const json_t *project_ids; /* an object of those wanted, or NULL for all */
};

/* `event` may be NULL. */
bool audit_query_wants(const struct audit_query *query, const json_t *event);

int audit_read(const struct core *core, struct audit_query *query, json_t *into, struct error *err);
