/*
 * What one machine keeps in its memory or its files, and any node of a cluster must answer for. On
 * one machine each of these does nothing.
 */
#pragma once

#include "core/core.h"

/* Before the daemon serves: offers the other nodes what only this one knows. */
void shared_open(struct core *core);

/* Twice a second: ships the audit log, and removes what has expired. */
int shared_chore(struct core *core, struct error *err);

/* For a drain: ships all of the audit log. It can be repeated, and works while the core closes. */
int shared_flush(struct core *core, struct error *err);
