/* What the broker needs from the gateway. */
#pragma once

#include "gateway/flow.h"

/* Takes the descriptor. All come before brokering_configure. */
void brokering_add_trust(int fd);
void brokering_configure(const json_t *authority);

/* Returns whether the guest's connection ended in order. */
bool brokering_serve(struct flow *flow, struct bytes hello);
