/* A sandbox is a named config with one current session. Changes to one name happen in turn. */
#pragma once

#include "core/core.h"

#define DEFAULT_REGION "iad1"

/* What is absent is NULL or 0, and takes its default or stays as it is. */
struct sandbox_wish {
    const char *name;
    int64_t vcpus;
    int64_t timeout_ms;
    int64_t lead_time_ms;
    bool sets_persistent, persistent;
    const char *region;
    const json_t *env, *tags;
    const json_t *ports; /* numbers */
    const json_t *network_policy;
};

struct sandbox_view {
    struct sandbox sandbox;
    struct session session;
    bool resumed;
};

void sandbox_view_free(struct sandbox_view *view);
#define auto_view CLEANUP(sandbox_view_free) struct sandbox_view

int sandbox_create(struct core *core, const struct project *project,
                   const struct sandbox_wish *wish, struct sandbox_view *ret, struct error *err);

int sandbox_get(struct core *core, const char *project_id, const char *name,
                struct sandbox_view *ret, struct error *err);

/* Waits out a stop that is under way. Racing calls get one session. */
int sandbox_resume(struct core *core, const struct project *project, const char *name,
                   struct sandbox_view *ret, struct error *err);

int sandbox_update(struct core *core, const char *project_id, const char *name,
                   const struct sandbox_wish *wish, struct sandbox *ret, struct error *err);

/* Its snapshots go with it. */
int sandbox_delete(struct core *core, const char *project_id, const char *name,
                   struct sandbox_view *ret, struct error *err);
