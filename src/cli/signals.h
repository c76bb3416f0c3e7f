/* Signals that would end this process, held back so that it can pass them on or clean up. */
#pragma once

#include <signal.h>

#include "base/error.h"

/* From here on they stay pending, and no longer end this process. */
void signals_hold(void);

sigset_t signals_held(void);

/* The number of one that is pending, or 0. */
int signals_pending(void);

/* Fails if one is. The verb then exits silently, with the code that the signal would have given. */
int signals_check(struct error *err);
#define INTERRUPTED_ERROR "interrupted"

/*
 * For a wait that can be long and cannot be cut short. The first signal prints `notice` and stays
 * pending; a second ends this process.
 */
void signals_begin_wait(const char *notice);
void signals_end_wait(void);
