/* Work that is looked for twice a second. */
#pragma once

#include "core/core.h"

typedef int chore(struct core *core, struct error *err);

/* Does these in turn for ever, on a thread of their own. The list ends with NULL. */
int chores_run(struct core *core, chore *const *chores, struct error *err);

/* Those that every daemon has. */
int chores_start(struct core *core, struct error *err);
