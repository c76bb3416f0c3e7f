/*
 * A node runs sandboxes only while it holds a lease. It renews that by counting up `beat` in its
 * row, and the lease then lasts node-lease from when it asked. Keepers end their machines before a
 * second lease has passed (keeper/lease.h). So whoever has watched `beat` stand still for two
 * leases knows that nothing runs there, whatever the nodes' clocks say.
 */
#pragma once

#include "core/core.h"

/* Fails with 503 unless the last renewal worked, and still holds. It never waits. */
int lease_check(const struct core *core, struct error *err);
/* How long it still holds, or 0. */
int64_t lease_left_ms(void);

/* Renews it, and so refreshes the roster, now and not in turn. */
void lease_hasten(void);

/* For a claim: what makes a keeper mind the lease. */
json_t *lease_for_keeper(const struct core *core);

/* The rest is for the thread that renews it. */
void lease_begin_term(int64_t new_term);
int64_t lease_term(void);

/* After a renewal that was asked for then, by lease_clock_ms. It tells the keepers too. */
int lease_extend(const struct core *core, int64_t asked_at, struct error *err);
void lease_give_up(void);

/* Whether the last renewal worked. */
void lease_set_in_touch(bool has_renewed);
bool lease_is_in_touch(void);

/* Gives up that lock until the deadline, or lease_hasten. */
void lease_rest(pthread_mutex_t *held, int64_t deadline);
