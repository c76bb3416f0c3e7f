/* df, gc and fsck. Each returns its report as the API shows it, and is safe beside running work. */
#pragma once

#include "core/core.h"

/* A file in the layers' folder that no row names is a stray once it has been idle for this long. */
#define STRAY_IDLE_MS (INT64_C(10) * 60 * 1000)

/* Lets other nodes ask what df needs of this one. */
void upkeep_offer(void);

/* Of one project, or with NULL of all and of the host. */
json_t *upkeep_measure(struct core *core, const struct project *project, struct error *err);

json_t *upkeep_collect(struct core *core, struct error *err);

/*
 * Reads everything, and changes nothing but the marks that say which layers are damaged. In a
 * cluster that is every object and this node's copies, and it mends one from the other.
 */
json_t *upkeep_check(struct core *core, struct error *err);
