/* Starting a keeper with its machine. */
#pragma once

#include "core/keepers.h"

/* The "workspace" member of a request, for a new one. */
json_t *keeper_blank_workspace(void);

/*
 * Starts a keeper and waits until its machine can be claimed. Without a `workspace` the claim must
 * bring one. With `rehearse`, the machine is exercised and then paused. It waits up to image-wait
 * for what has to be built, and then fails with image_not_ready.
 */
int keeper_launch(struct core *core, const struct shape *shape, const json_t *workspace,
                  bool rehearse, struct keeper_handle *ret, struct error *err);
