/*
 * Which boundary a sandbox gets. Only the operator chooses, for the server or for a project, and
 * the choice holds from each sandbox's next start.
 */
#pragma once

#include "core/core.h"

const char *isolation_name(enum isolation isolation);
bool isolation_parse(const char *name, enum isolation *ret);
enum isolation isolation_of_engine(const char *engine_name);

/* The server's, if `project` is NULL. */
enum isolation isolation_for(const struct host *host, const struct project *project);
