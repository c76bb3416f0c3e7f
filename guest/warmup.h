/*
 * A fresh clone under emulation spends most of its start translating code. vCPUs share their
 * translations, so a template holds a throwaway program, stopped at its first instruction, that
 * runs on the second vCPU while the agent gets the first command going.
 */
#pragma once

/* Before the machine is saved. Without a second vCPU or the program, it does nothing. */
void warmup_arm(const char *root);

/* Does nothing unless it is armed. The program ends by itself. */
void warmup_release(void);
