/*
 * All that the tools can reach: what this server made, and what it was handed. A model's names and
 * ids are looked up here before any goes into a request, and all others get the same answer,
 * whether or not they exist.
 */
#pragma once

#include "mcp/calls.h"
#include "mcp/pinned.h"

void holdings_open(const struct grant *grant);

enum quota {
    QUOTA_SANDBOXES,
    QUOTA_SNAPSHOTS,
};

/* Taken before the request, so that calls at once cannot pass the limit together. */
int holdings_reserve(enum quota quota, struct error *err);
void holdings_unreserve(enum quota quota);

/* Each of these two uses up a reservation, until it is dropped. */
void holdings_add_sandbox(struct pin pin);
void holdings_add_snapshot(const char *id, const char *sandbox);
/* With its snapshots and its commands. */
void holdings_drop_sandbox(const char *name);
void holdings_drop_snapshot(const char *id);

bool holdings_is_given(const char *name);

/* Of a sandbox that was handed over, a snapshot or a stop must not cost its owner anything. */
int holdings_check_harmless(const json_t *view, const char *deed, struct error *err);

/* Each returns a view of the sandbox, or NULL. One that others have deleted is dropped. */
json_t *holdings_get(struct tool_call *call, const char *name, struct error *err);
json_t *holdings_resume(struct tool_call *call, const char *name, struct error *err);

/* The sandboxes' names, and the snapshots as {snapshotId, sandbox}. */
json_t *holdings_sandboxes(void);
json_t *holdings_snapshots(void);

/* Returns the name of the snapshot's sandbox, or NULL. */
json_t *holdings_find_snapshot(const char *id, struct error *err);

void holdings_add_command(const char *id, const char *sandbox, const char *path);
int holdings_find_command(const char *id, char ret_path[PATH_MAX], struct error *err);

/* Remembers a text about a sandbox. Both return what was remembered before, or NULL. */
json_t *holdings_recall(const char *sandbox, const char *key);
json_t *holdings_remember(const char *sandbox, const char *key, const char *text);
