/*
 * A throwaway sandbox that reads other sandboxes' workspaces, so that the host never mounts one. It
 * has no row and no network, and runs one of the agent's own tools. Its keeper is on a lease, so it
 * ends even if the daemon does not return, and the next daemon sweeps up as after a pooled one.
 */
#pragma once

#include "core/core.h"

struct scratch_disk {
    const char *layer_id;
    int64_t bytes;
};

struct scratch_job {
    const struct project *project; /* whose quotas it counts against */
    struct shape shape;
    const struct scratch_disk *disks;
    size_t disk_count;
    const char *tool; /* of wire/tools.h */
    const json_t *args;
    /*
     * Takes the tool's output, and nothing about once a second while there is none. Returns 0 to go
     * on, or 1 if it has had enough.
     */
    int (*receive)(void *context, struct bytes data, struct error *err);
    void *context;
};

/* Returns once nothing is left of the sandbox. The caller holds no name and no transaction. */
int scratch_run(struct core *core, const struct scratch_job *job, struct error *err);
