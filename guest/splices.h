/*
 * A splice into a file counts as a write for as long as it waits for its pipe, as in `… | cat >log`
 * with some cats. A freeze would wait for that, and every other writer for the freeze.
 */
#pragma once

#include "base/error.h"

/* If no release follows soon, stops the threads that are in a splice. They go on unawares. */
int splices_interrupt(struct error *err);
void splices_release(void);
