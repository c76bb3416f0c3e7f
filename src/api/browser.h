/*
 * Keeps other sites away from the dashboard. A sign-in is no cookie, so no browser adds it to their
 * requests; these checks stand behind that.
 */
#pragma once

#include "api/call.h"

/* Refuses a host name that somebody else may have pointed at this server. */
int browser_check_host(const struct call *call, struct error *err);

/* The same, and refuses what a page of another origin has sent. */
int browser_check_origin(const struct call *call, struct error *err);

/* Answers a person who opens / or /dashboard/, and returns true. To a program they are no routes.
 */
bool browser_redirect(const struct call *call, const char *target);
