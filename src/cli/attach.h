/* Runs a command in a sandbox as if it were local: stdin, output, signals and exit code. */
#pragma once

#include "client/client.h"

/* Call signals_hold first. Returns the exit code, or -1. */
int attach_run(struct client *client, const char *session_id, const json_t *request,
               struct error *err);
