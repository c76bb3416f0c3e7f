/* A sandbox is a named config with one current session. Changes to one name happen in turn. */
#pragma once

#include "sandbox/wishes.h"

struct sandbox_view {
    struct sandbox sandbox;
    struct session session;
    bool resumed;
    bool is_fresh; /* its session has yet to run anything */
};

void sandbox_view_free(struct sandbox_view *view);
#define auto_view CLEANUP(sandbox_view_free) struct sandbox_view

/* With a source, it returns once that is there, and a failure leaves no sandbox. */
int sandbox_create(struct core *core, const struct project *project,
                   const struct sandbox_wish *wish, struct sandbox_view *ret, struct error *err);

int sandbox_get(struct core *core, const char *project_id, const char *name,
                struct sandbox_view *ret, struct error *err);

/* Waits out a stop that is under way. Racing calls get one session. */
int sandbox_resume(struct core *core, const struct project *project, const char *name,
                   struct sandbox_view *ret, struct error *err);

/* A running session has the change when it returns, or has been stopped (sandbox/firewall_sync.h).
 */
int sandbox_update(struct core *core, const char *project_id, const char *name,
                   const struct sandbox_wish *wish, struct sandbox *ret, struct error *err);

/* Even `with_snapshots`, those that another sandbox would resume from stay. */
int sandbox_delete(struct core *core, const char *project_id, const char *name, bool with_snapshots,
                   struct sandbox_view *ret, struct error *err);

/* Does nothing if the row has been updated since it was read. Its snapshots stay. */
int sandbox_delete_if_unchanged(struct core *core, const struct sandbox *sandbox,
                                struct error *err);

/* Before the daemon serves: deletes those whose source the last daemon was still fetching. */
int sandboxes_remove_incomplete(struct core *core, struct error *err);
/* The same for those of nodes that are lost. */
int sandboxes_remove_abandoned(struct core *core, struct error *err);
