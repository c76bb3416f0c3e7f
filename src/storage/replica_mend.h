#pragma once

#include "storage/replica_transfers.h"

/*
 * For fsck: reads a pinned or used file's object, and this node's copy if there is one, and
 * replaces either with the other if it is damaged. Fails with 409 if neither is whole.
 */
int replica_mend(struct core *core, const struct replica *replica, struct error *err);
