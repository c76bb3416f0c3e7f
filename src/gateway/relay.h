#pragma once

#include "gateway/flow.h"

/*
 * Splices bytes both ways between the flow's two sockets. A close passes on as a half-close, a
 * reset as a reset, and a side that does not read holds the other back. Returns whether both
 * sides ended in order.
 */
bool relay_run(struct flow *flow);

/* Bounds the memory that the kernel holds for one of the flow's sockets. */
void relay_limit_buffers(const struct flow *flow, int fd);
