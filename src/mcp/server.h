/* A Model Context Protocol server on stdin and stdout. */
#pragma once

#include "mcp/grant.h"

/*
 * Serves until stdin ends or a signal comes, and then cleans up. It forks, so call it before any
 * thread exists. Its threads may outlast it, so `grant` must last until the process ends.
 */
int mcp_serve(const struct grant *grant, struct error *err);
