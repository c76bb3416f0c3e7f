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
