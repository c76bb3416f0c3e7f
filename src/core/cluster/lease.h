/*
 * A node runs sandboxes only while it holds a lease. It renews that by counting up `beat` in its
 * row, and the lease then lasts node-lease from when it asked. Keepers end their machines before a
 * second lease has passed (keeper/lease.h). So whoever has watched `beat` stand still for two
 * leases knows that nothing runs there, whatever the nodes' clocks say.
 */
#pragma once

#include "core/core.h"

/* Joins the cluster, and from then on renews the lease, and joins again after being found lost. */
int lease_open(struct core *core, struct error *err);

/* Fails with 503 unless the last renewal worked, and still holds. It never waits. */
int lease_check(const struct core *core, struct error *err);
/* How long it still holds, or 0. */
int64_t lease_left_ms(void);

/* Counts the times that it was renewed after a failure, in which the node may have missed things.
 */
int64_t lease_comebacks(void);

/* Renews it, and so refreshes the roster, now and not in turn. */
void lease_hasten(void);

/* For a claim: what makes a keeper mind the lease. */
json_t *lease_for_keeper(const struct core *core);

/* Stops renewing it. A node that has drained has then left, and is not found lost. */
void lease_close(struct core *core);
