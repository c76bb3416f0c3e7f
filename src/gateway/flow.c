#include "gateway/flow.h"

#include <sys/eventfd.h>

#include "gateway/keeper.h"

#define BUCKETS 1024
#define ROOMY_MAX 64

pthread_mutex_t flows_lock = PTHREAD_MUTEX_INITIALIZER;
struct meter *flows_meter;

static struct flow *buckets[BUCKETS];
static size_t counts[FLOW_KINDS], doomed, roomy;
static uint32_t unconfirmed;

static struct flow **bucket_of(const struct tuple *tuple)
{
    return &buckets[tuple->guest_port % BUCKETS];
}

static void flow_free(struct flow *flow)
{
    fd_drop(&flow->wake_fd);
    buf_free(&flow->packets);
    policy_release(&flow->policy);
    free(flow);
}

static void *run_flow(void *argument)
{
    struct flow *flow = argument;
    flow->run(flow);

    HOLD(&flows_lock);
    fd_drop(&flow->guest_fd);
    fd_drop(&flow->upstream_fd);
    struct flow **link = bucket_of(&flow->tuple);
    while (*link != flow)
        link = &(*link)->next;
    *link = flow->next;
    counts[flow->kind]--;
    roomy -= flow->is_roomy;
    doomed -= flow->is_doomed;
    flow_free(flow);
    flows_confirm_when_clear(unconfirmed);
    return NULL;
}

bool flow_start(const struct flow *model, struct bytes packet)
{
    static const size_t limits[FLOW_KINDS] = {GATEWAY_CONNECTIONS_MAX, GATEWAY_UDP_FLOWS_MAX,
                                              GATEWAY_LOOKUPS_MAX};
    if (counts[model->kind] >= limits[model->kind])
        return false;
    struct flow *flow = NEW(struct flow);
    *flow = *model;
    flow->next = *bucket_of(&flow->tuple);
    flow->is_roomy = flow->kind == FLOW_CONNECTION && roomy < ROOMY_MAX;
    flow->guest_fd = flow->upstream_fd = -1;
    flow->active_at = monotonic_ms();
    flow->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    buf_add(&flow->packets, packet.at, packet.len);
    if (flow->wake_fd < 0 || thread_start(run_flow, flow, NULL) < 0) {
        flow_free(flow);
        return false;
    }
    *bucket_of(&flow->tuple) = flow;
    counts[flow->kind]++;
    roomy += flow->is_roomy;
    return true;
}

struct flow *flow_find(const struct tuple *tuple, const struct flow *after)
{
    struct flow *it = after ? after->next : *bucket_of(tuple);
    while (it && (it->tuple.guest_port != tuple->guest_port || it->tuple.port != tuple->port ||
                  it->tuple.address != tuple->address || it->tuple.protocol != tuple->protocol ||
                  it->cancelled))
        it = it->next;
    return it;
}

void flows_visit(void (*visit)(struct flow *flow, void *context), void *context)
{
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct flow *flow = buckets[i]; flow; flow = flow->next)
            visit(flow, context);
}

void flow_cancel(struct flow *flow, const char *why)
{
    if (!flow->cancelled)
        flow->cancelled = why;
    eventfd_write(flow->wake_fd, 1);
}

void flow_doom(struct flow *flow, const char *why)
{
    doomed += !flow->is_doomed;
    flow->is_doomed = true;
    flow_cancel(flow, why);
}

void flows_confirm_when_clear(uint32_t configuration)
{
    unconfirmed = doomed > 0 ? configuration : 0;
    if (configuration != 0 && doomed == 0)
        keeper_confirm(configuration);
}

/* Returns the number of `fds` that are ready. */
static int poll_with_wake(struct flow *flow, struct pollfd *fds, size_t count, int64_t deadline,
                          bool *ret_woken)
{
    struct pollfd few[8];
    auto_free struct pollfd *many =
        count < ARRAY_LEN(few) ? NULL : must(calloc(count + 1, sizeof *fds));
    struct pollfd *all = many ? many : few;
    for (size_t i = 0; i < count; i++)
        all[i] = fds[i];
    all[count] = (struct pollfd){flow->wake_fd, POLLIN, 0};
    int ready = flow->cancelled ? -1 : poll(all, count + 1, deadline_timeout(deadline));
    for (size_t i = 0; i < count; i++)
        fds[i].revents = all[i].revents;
    *ret_woken = all[count].revents;
    if (*ret_woken)
        eventfd_read(flow->wake_fd, &(eventfd_t){0});
    return ready < 0 || flow->cancelled ? -1 : ready - *ret_woken;
}

int flow_wait(struct flow *flow, struct pollfd *fds, size_t count, int64_t deadline)
{
    bool woken;
    int ready;
    while ((ready = poll_with_wake(flow, fds, count, deadline, &woken)) == 0 && woken)
        continue;
    return ready;
}

int flow_await_wake(struct flow *flow, int64_t deadline)
{
    bool woken;
    return poll_with_wake(flow, NULL, 0, deadline, &woken) < 0 || !woken ? -1 : 0;
}

static bool may_retry(struct flow *flow, int fd, short events, int64_t deadline)
{
    return errno == EAGAIN && flow_wait(flow, &(struct pollfd){fd, events, 0}, 1, deadline) > 0;
}

int flow_write(struct flow *flow, int fd, struct bytes data, int64_t deadline)
{
    for (struct bytes written; data.len > 0 && !flow->cancelled;) {
        ssize_t n = write(fd, data.at, data.len);
        if (n >= 0)
            bytes_take(&data, (size_t)n, &written);
        else if (!may_retry(flow, fd, POLLOUT, deadline))
            break;
    }
    return data.len > 0 ? -1 : 0;
}

ssize_t flow_read(struct flow *flow, int fd, struct buf *into, size_t max, int64_t deadline)
{
    char *room = buf_reserve(into, max);
    ssize_t n;
    while ((n = read(fd, room, max)) < 0 && may_retry(flow, fd, POLLIN, deadline))
        continue;
    buf_grew(into, (size_t)MAX(n, 0));
    return n;
}

void flow_count(struct flow *flow, size_t sent, size_t received)
{
    flow->sent += (int64_t)sent;
    flow->received += (int64_t)received;
    flows_meter->egress += (int64_t)sent;
    flows_meter->ingress += (int64_t)received;
}
