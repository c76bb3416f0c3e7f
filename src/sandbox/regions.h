/* Where a sandbox may start: its region and then its failover regions, as far as its disks are. */
#pragma once

#include "capacity/placement.h"
#include "sandbox/wishes.h"

/* For a sandbox that exists. Fails with snapshot_region_mismatch if that leaves no region. */
int regions_for_resume(struct core *core, const struct sandbox *sandbox, struct placement_wish *ret,
                       struct error *err);

/* For one that a wish would make, or with a `source`, fork. `ret_region` is to be its own. */
int regions_for_create(struct core *core, const struct project *project,
                       const struct sandbox_wish *wish, const struct sandbox *source,
                       struct placement_wish *ret, char ret_region[WORD_SIZE], struct error *err);

/* At a start, since things may have changed after it was placed. Fails with no_capacity. */
int regions_check_here(const struct core *core, const struct sandbox *sandbox,
                       const struct snapshot *snapshot, struct error *err);
