/* Tools that take and delete snapshots. */
#include "mcp/holdings.h"
#include "mcp/tools.h"

const struct member snapshot_results[] = {
    {"snapshotId", MEMBER_TEXT, REQUIRED},
    {"sandbox", MEMBER_TEXT, REQUIRED},
    {0},
};

static json_t *snapshot_sandbox(struct tool_call *call, struct error *err)
{
    const char *name = call_text(call, "sandbox");
    auto_json *view = holdings_resume(call, name, err);
    if (!view || holdings_check_harmless(view, "snapshot", err) < 0 ||
        holdings_reserve(QUOTA_SNAPSHOTS, err) < 0)
        return NULL;
    auto_json *reply = client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/snapshot"),
                                   JSON("{sb}", "live", true), err);
    if (!reply) {
        holdings_unreserve(QUOTA_SNAPSHOTS);
        return NULL;
    }
    const char *id = json_text_at(json_object_get(reply, "snapshot"), "id");
    holdings_add_snapshot(id, name);
    return JSON("{ss ss}", "snapshotId", id, "sandbox", name);
}

const struct mcp_tool tool_snapshot_sandbox = {
    "snapshot_sandbox",
    "Snapshot a sandbox",
    "Saves a sandbox's files as they are now, while it runs on. Take one before a risky step: "
    "create_sandbox with the snapshotId gives a sandbox with those files again.",
    (const struct member[]){SANDBOX_ARGUMENT, {0}},
    snapshot_results,
    snapshot_sandbox,
    TOOL_NEEDS_SNAPSHOTS,
};

static json_t *delete_snapshot(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "snapshotId");
    auto_json *sandbox = holdings_find_snapshot(id, err);
    if (!sandbox)
        return NULL;
    /* It may be the one that the sandbox would be forked or resumed from. */
    if (holdings_is_given(json_string_value(sandbox))) {
        error_set(err, 403, "forbidden", "only the user can delete a snapshot of their sandbox");
        return NULL;
    }
    auto_json *reply = client_call(&call->client, "DELETE", SNAPSHOT_PATH(id), NULL, err);
    if (!reply && err->status != 404)
        return NULL;
    holdings_drop_snapshot(id);
    return JSON("{ss sO}", "snapshotId", id, "sandbox", sandbox);
}

const struct mcp_tool tool_delete_snapshot = {
    "delete_snapshot",
    "Delete a snapshot",
    "Deletes a snapshot of a sandbox that you made. Sandboxes that started from it are not "
    "affected.",
    (const struct member[]){{"snapshotId", MEMBER_TEXT, REQUIRED, .max = WORD_MAX}, {0}},
    snapshot_results,
    delete_snapshot,
    TOOL_MAKES_SANDBOX | TOOL_NEEDS_SNAPSHOTS | TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};
