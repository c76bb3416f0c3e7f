/* The thread that keeps this node's lease (cluster/lease.h), and meanwhile watches the others. */
#pragma once

#include "core/core.h"

/* Joins the cluster, and from then on renews the lease, and joins again after being found lost. */
int renewal_open(struct core *core, struct error *err);

/* Counts the renewals after a failure, during which the node may have missed things. */
int64_t renewal_comebacks(void);

/* Stops renewing. A node that has drained has then left, and is not found lost. */
void renewal_close(struct core *core);
