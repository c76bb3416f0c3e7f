/* What a create or an update asks of a sandbox, and how that becomes its row. */
#pragma once

#include "storage/images.h"

/* What is absent is NULL or 0, and takes its default or stays as it is. */
struct sandbox_wish {
    const struct token *caller;
    const char *name;
    const char *image, *runtime;
    const char *snapshot_id;     /* to start from, or in an update to roll back to */
    const struct sandbox *model; /* a fork's source, which gives its defaults */
    int64_t began_ns;            /* when work on a fork began, on the monotonic clock */
    int64_t vcpus;
    int64_t timeout_ms;
    int64_t lead_time_ms;
    bool sets_persistent, persistent;
    bool sets_expiration;
    int64_t snapshot_expiration;
    bool sets_keep; /* a count of 0 clears it */
    int64_t keep_count, keep_expiration;
    bool spares_evicted;
    const char *region;
    const json_t *failover_regions;
    const json_t *mounts;
    const json_t *env, *tags;
    const json_t *ports;  /* numbers */
    const json_t *source; /* to fetch */
    const json_t *network_policy;
    const json_t *secrets; /* names */
    bool attaches_npm;
    const char *network_name; /* "" leaves the network */
    const char *session_id;   /* an update fails unless this session is running */
};

/* Makes the row of a new sandbox, from the wish and the project's defaults. It may pull. */
int wish_build(struct core *core, const struct project *project, const struct sandbox_wish *wish,
               struct sandbox *ret, struct image_use *ret_image, struct error *err);

int wish_apply(struct core *core, const struct sandbox_wish *wish, struct sandbox *sandbox,
               struct error *err);

/* Of a wish that has been applied to `sandbox`. */
int wish_check_firewall(struct core *core, const struct sandbox_wish *wish,
                        const struct sandbox *sandbox, struct error *err);

const char *wish_default_region(const struct core *core, const struct project *project);

/* A region that is asked for must be one of the snapshot's. A default that is not gives way. */
int wish_fit_region(const char *asked, const struct sandbox *model, const struct snapshot *snapshot,
                    struct sandbox *sandbox, struct error *err);

static inline bool wish_changes_network(const struct sandbox_wish *wish)
{
    return wish->network_policy || wish->secrets || wish->network_name;
}
