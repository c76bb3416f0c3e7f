/* What sandboxes used, as the host measured it. The ledger outlives deleted sandboxes. */
#pragma once

#include "core/core.h"

int64_t usage_memory_mb_ms(const struct session *session);

/* Enters a session that has ended. */
int usage_record(struct db *db, const struct sandbox *sandbox, const struct session *session,
                 struct error *err);

struct usage_query {
    int64_t since, until;
    bool by_sandbox;
    bool by_day; /* in UTC, oldest first; what is stored belongs to no day, and is left out */
    const char *by_tag; /* a key, or NULL */
};

/* Appends the project's totals to `into`, one for each group. Running sessions count so far. */
int usage_sum(struct core *core, const struct project *project, const struct usage_query *query,
              json_t *into, struct error *err);

/* All that the project has on the host, but for what running sessions are writing; or -1. */
int64_t usage_stored_bytes(struct db *db, const char *project_id, struct error *err);

int usage_list_running(struct db *db, const char *project_id, struct db_rows *into,
                       struct error *err);
/* From a keeper's status or result, which may be NULL. */
void usage_take_counters(struct session *session, const json_t *report);
/*
 * Fills in what the sessions' keepers have counted so far, and returns the bytes that they store.
 * Those of a node that does not answer soon count as nothing.
 */
int64_t usage_measure_running(const struct core *core, struct db_rows *running);
/* Lets other nodes measure this one's sessions. */
void usage_offer(void);
/* 0 for a session of another node. */
int64_t usage_top_layer_bytes(const struct core *core, const char *session_id);
/* Whether it was written in the last few seconds. */
bool usage_top_layer_is_busy(const struct core *core, const struct session *session);
