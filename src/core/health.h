/* Whether the daemon can do its work. */
#pragma once

#include "core/core.h"

/*
 * Fails with 503 if it is closing, or its store cannot be read and written. Anyone may ask, so the
 * error has no details, which go to the log, and no number of callers costs more than one.
 */
int health_check(struct core *core, struct error *err);
