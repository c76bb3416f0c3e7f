/* Whether the daemon can do its work. */
#pragma once

#include "core/core.h"

/*
 * Fails with 503 if it is closing, its store cannot be read and written, or it is a node without a
 * lease. Anyone may ask, so the error has no details, which go to the log, and no number of callers
 * costs more than one.
 */
int health_check(struct core *core, struct error *err);
