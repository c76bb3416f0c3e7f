/* Starting a keeper with its machine. */
#pragma once

#include "core/keepers.h"
#include "supply/blueprints.h"

/* The "workspace" member of a request, for a new one. */
json_t *keeper_blank_workspace(void);

/*
 * Starts a keeper and waits until its machine can be claimed. Without a `workspace` the claim must
 * bring one. With `rehearse`, the machine is exercised and then paused.
 */
int keeper_launch(struct core *core, const struct blueprint *blueprint, const json_t *workspace,
                  bool rehearse, struct keeper_handle *ret, struct error *err);
