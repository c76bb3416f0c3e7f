/* Which server a verb talks to, and as whom: the one of `sandlot login`, or else the local daemon.
 */
#pragma once

#include "cli/verbs.h"

extern const struct flag token_flags[], scope_flags[];

/* Opens a client of the home's daemon, with no token, and starts one unless that is the init's job.
 */
int connect_daemon(const struct home *home, struct client *ret, struct error *err);

/* Returns 1 with a client of the login's server, or 0 if there is no login. */
int open_login(const struct home *home, struct client *ret, struct error *err);

int connect_server(const struct home *home, const struct args *args, struct client *ret,
                   struct error *err);

/* The same, but the local daemon gets the token in that file and not the admin's. */
int connect_with_token(const struct home *home, const struct args *args, const char *token_file,
                       struct client *ret, struct error *err);
