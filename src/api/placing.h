/* In a cluster, a start is run by the node that placement chooses, which may be this one. */
#pragma once

#include "api/call.h"
#include "sandbox/wishes.h"

/* `start_here` answers the call, or fails having sent nothing. `source` names a fork's. */
int place_create(struct call *call, const struct sandbox_wish *wish, const char *source,
                 call_handler *start_here, struct error *err);
int place_resume(struct call *call, const char *name, call_handler *start_here, struct error *err);

bool call_needs_placing(const struct call *call);
