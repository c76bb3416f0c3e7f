/* Clearing up that the store was not there for, and that is tried again until it is done. */
#pragma once

#include "core/core.h"

typedef int arrears_task(struct core *core, const char *id, struct error *err);

/*
 * The task sees the outcome of every commit that has failed by now. It is only in memory, so the
 * next daemon's recovery must do the same.
 */
void arrears_add(arrears_task *task, const char *id);

int arrears_pay(struct core *core, struct error *err);
