/* The commands that are running: their channels to the agent, their records and their readers. */
#pragma once

#include "keeper/keeper.h"

/* After answering, these two send one byte whenever the record has changed. */
keeper_operation commands_run, commands_follow;
keeper_operation commands_signal, commands_stdin;

/* With the lock held. Returns false for a frame that no honest agent sends. */
bool commands_receive(struct keeper *keeper, const struct frame *frame);
