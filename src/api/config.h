/* A sandbox's config, as create, fork and update take it. */
#pragma once

#include "api/call.h"
#include "sandbox/sandboxes.h"

enum config_use {
    CONFIG_CREATE,
    CONFIG_FORK,
    CONFIG_UPDATE,
};

/* The wish points into the call. */
int config_decode(const struct call *call, enum config_use use, struct sandbox_wish *ret,
                  struct error *err);
