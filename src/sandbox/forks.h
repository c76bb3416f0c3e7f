/* A fork is a create whose defaults are another sandbox's config and current snapshot. */
#pragma once

#include "sandbox/sandboxes.h"

/* With `live`, a source that runs is forked as its disk is now. */
int sandbox_fork(struct core *core, const struct project *project, const char *source_name,
                 const struct sandbox_wish *wish, bool live, struct sandbox_view *ret,
                 struct error *err);
