/*
 * Each connection, UDP exchange and lookup has a thread, which does all its waiting through the
 * calls below. So another thread can always cancel it, and it then closes its own sockets.
 */
#pragma once

#include <poll.h>

#include "base/thread.h"
#include "gateway/decide.h"
#include "gateway/packet.h"

#define SEGMENT_FD(which) (GATEWAY_FD_SEGMENT + (which))

enum flow_kind {
    FLOW_CONNECTION,
    FLOW_DATAGRAMS,
    FLOW_LOOKUP,
    FLOW_KINDS
};

struct flow {
    struct flow *next;
    enum flow_kind kind;
    void (*run)(struct flow *flow);
    struct tuple tuple;
    uint32_t sequence; /* of its SYN */
    bool is_roomy;     /* one of the few whose buffers the kernel may grow */
    int wake_fd;
    const char *_Atomic cancelled; /* why */
    int64_t sent, received;        /* by the guest */
    const char *reset_by;
    bool guest_closed; /* in order, so that what still came for it was bound to meet a reset */

    /* Other threads use these, under flows_lock. */
    struct buf packets; /* from the guest, and not yet dealt with */
    int guest_fd, upstream_fd;
    bool awaits_guest, is_doomed;
    int64_t active_at;
    struct policy *policy; /* that made the decision */
    struct facts facts;
    struct decision decision;
    struct address dialled;
};

extern pthread_mutex_t flows_lock;
extern struct meter *flows_meter;

/* These need the lock. */

/* Copies `model`, and starts its thread. Returns false if there are too many of its kind. */
bool flow_start(const struct flow *model, struct bytes packet);
/* The next flow with that tuple; the first, if `after` is NULL. Those that were cancelled are left
 * out. */
struct flow *flow_find(const struct tuple *tuple, const struct flow *after);
void flows_visit(void (*visit)(struct flow *flow, void *context), void *context);
void flow_cancel(struct flow *flow, const char *why);
/* Cancels it, and counts it until it is gone. */
void flow_doom(struct flow *flow, const char *why);
/* Confirms the configuration to the keeper once no doomed flow is left. */
void flows_confirm_when_clear(uint32_t configuration);

/* These are for a flow's own thread. */

/* As poll. Returns -1 once the flow is cancelled. */
int flow_wait(struct flow *flow, struct pollfd *fds, size_t count, int64_t deadline);
/* Waits for a write to its wake_fd. Returns -1 once it is cancelled, or at the deadline. */
int flow_await_wake(struct flow *flow, int64_t deadline);

/* Each returns -1 on an error, at the deadline, or once the flow is cancelled. */
int flow_write(struct flow *flow, int fd, struct bytes data, int64_t deadline);
ssize_t flow_read(struct flow *flow, int fd, struct buf *into, size_t max, int64_t deadline);

void flow_count(struct flow *flow, size_t sent, size_t received);
