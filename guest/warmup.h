/*
 * A fresh clone under emulation spends most of its start translating code. vCPUs share their
 * translations, so a template holds a stopped throwaway process. It runs on the second vCPU,
 * through what the agent will need next, while the agent is busy with what it needs now.
 */
#pragma once

/*
 * Before the machine is saved. Once released, the process calls `prologue` unless that is NULL, and
 * runs a program in the root. Without a second vCPU, it does nothing.
 */
void warmup_arm(void (*prologue)(void));

/* Does nothing unless it is armed. The process ends by itself. */
void warmup_release(void);
