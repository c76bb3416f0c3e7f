/* Runs a command in a sandbox as if it were local: stdin, output, signals and exit code. */
#pragma once

#include "client/client.h"

/* From here on, signals are kept for the command and no longer end this process. */
void attach_hold_signals(void);

/* Returns the exit code, or -1. */
int attach_run(struct client *client, const char *session_id, const json_t *request,
               struct error *err);
