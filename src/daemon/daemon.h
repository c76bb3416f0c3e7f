/* The daemon's process: its lock, its listener, and the signals that end it. */
#pragma once

#include <signal.h>

#include "config/settings.h"

/*
 * Stops every sandbox before exiting. SIGTERM and SIGINT leave them to the next daemon, and so does
 * SIGHUP on a terminal. Elsewhere SIGHUP reloads the certificates.
 */
#define DAEMON_SHUTDOWN_SIGNAL SIGUSR1

/*
 * Serves until a signal comes. With `detach`, the caller's process returns once the API answers,
 * and a child serves on with its output in the home's log. Progress goes to stderr until then.
 */
int daemon_run(const struct home *home, const struct settings *settings, bool detach,
               struct error *err);
