/*
 * A fresh clone under emulation spends most of its start translating code, first that of the
 * mount and then that of a command. vCPUs share their translations, so a process that waits in
 * the template runs a throwaway command on the second vCPU while the first one mounts.
 */
#pragma once

#include "base/error.h"

/* Keeps the agent on the first vCPU until warmup_end. */
int warmup_setup(const char *root, struct error *err);

void warmup_begin(void);
void warmup_end(void);
