/* The cgroups of machines whose keepers have ended. One stays for as long as any process is in it.
 */
#pragma once

#include "core/core.h"

/* Waits some seconds, since the children of a keeper that was killed take a moment to follow it. */
void machine_cgroups_remove(const struct core *core, const char *session_id);

/* Removes those that outlasted that wait, or an earlier daemon. */
int machine_cgroups_chore(struct core *core, struct error *err);
