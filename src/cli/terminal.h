/* Runs a command on a terminal in the sandbox, joined to ours. */
#pragma once

#include "client/client.h"

/*
 * `request` is as for any command. With `extends`, the session does not time out meanwhile. Call
 * signals_hold first: one of those signals hangs up. Returns the exit code, or -1.
 */
int terminal_run(struct client *client, const json_t *view, const json_t *request, bool extends,
                 struct error *err);
