/* Asks a person whether a command may run: through the client, and in the dashboard. */
#pragma once

#include "mcp/calls.h"

/* `process` has the command, args, cwd, env, sudo and stdin. Anything but a logged yes fails. */
int consent_obtain(struct tool_call *call, const char *sandbox, const json_t *process,
                   struct error *err);
