/* What a project may use at once: sandboxes, vCPUs, storage and requests. */
#pragma once

#include "core/core.h"

/* With the core's lock held. */
int quota_check_start(struct core *core, const struct project *project, int64_t vcpus,
                      struct error *err);
void quota_count_running(struct core *core, const char *project_id, int64_t vcpus, int sign);

/* Counts one request. Past the rate it fails with 429, and says how long to wait. */
int quota_take_request(struct core *core, const struct project *project, int64_t *ret_wait_s,
                       struct error *err);

/* What counts towards the quota, or -1. */
int64_t quota_stored_bytes(struct core *core, const struct project *project, struct error *err);

int quota_check_storage(struct core *core, const struct project *project, struct error *err);

/* Stops the sandboxes that go on growing in a project that is past its storage. */
int quota_enforce_storage(struct core *core, struct error *err);

/* What quota_check_start checks, by the store's count, which covers all nodes. */
int quota_check_stored_start(struct db *db, const struct project *project, int64_t vcpus,
                             struct error *err);
