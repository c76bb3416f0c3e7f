#pragma once

#include "core/core.h"

/* Starts the thread that does what is due by the clock: webhooks, storage quotas, retention. */
int chores_start(struct core *core, struct error *err);
