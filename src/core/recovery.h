#pragma once

#include "core/core.h"

/*
 * Before the daemon serves: adopts the keepers that live, settles the sessions whose keepers do
 * not, and removes what no row names.
 */
int recovery_run(struct core *core, struct error *err);
