/*
 * Connects a pull only to what a sandbox under allow-all could reach. The code is that which dials
 * for guests, so the address that is judged is the one that is dialled.
 */
#pragma once

#include "registry/transport.h"

/* From what core/uplink.h gives. It lasts for ever. */
const void *image_guard_new(const json_t *uplink, struct error *err);

/* For struct transport. A refusal is 403. */
int image_guard_dial(const void *guard, const struct url *url, struct error *err);
