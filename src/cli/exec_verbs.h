/* Verbs that run a command in a sandbox, and what they share with those that start one. */
#pragma once

#include "cli/verbs.h"

extern const char *const shell_argv[];
extern const struct flag terminal_flags[], extension_flags[];

/* The request for the verb's command. A verb that has no command word runs a shell. */
json_t *verb_command(const struct args *args, struct error *err);

/* Returns the exit code, or -1. */
int run_in(struct client *client, const struct args *args, const json_t *view,
           const json_t *command, struct error *err);
