/*
 * A node's lease, as the daemon passes it on in a file. Keepers mind it themselves, since a node
 * that is cut off must stop its machines even if its daemon is dead or stuck.
 */
#pragma once

#include <limits.h>

#include "base/clock.h"
#include "base/json.h"

/* This clock goes on while the host is suspended, as the other nodes do. */
static inline int64_t lease_clock_ms(void)
{
    return clock_ns(CLOCK_BOOTTIME) / 1000000;
}

struct lease_times {
    int64_t term; /* a node that was found lost begins a new one */
    int64_t stop_at, kill_at;
};

/* Returns -1 with errno. */
int lease_publish(const char *path, struct lease_times times);

struct lease_watch {
    char path[PATH_MAX]; /* empty on one machine */
    struct lease_times times;
    bool has_lapsed;
};

/* From a claim's "lease", which has `path` and `term`, or is NULL. */
void lease_watch_begin(const json_t *lease, struct lease_watch *ret);

/* Once true it stays so, whatever is renewed later. */
bool lease_watch_has_lapsed(struct lease_watch *watch);

/* The deadline at which the machine is to stop, or once the lease has lapsed, to be killed. */
int64_t lease_watch_deadline(const struct lease_watch *watch);
