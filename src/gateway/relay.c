#include "gateway/relay.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <linux/sockios.h>

#define SPLICE_FLAGS (SPLICE_F_NONBLOCK | SPLICE_F_MOVE)
#define SMALL_BUFFER (32 * KIB)
#define LARGE_PIPE (512 * KIB)
/* What came before a reset gets this long to reach the other side. */
#define LAST_BYTES_MS 1000

/* One socket, and the bytes that came from it. */
struct side {
    int fd;
    int pipe[2];
    size_t held, total;
    bool is_guest;
    bool readable, writable; /* as far as we know */
    bool ended;              /* nothing more will come from it */
    bool shut;               /* nothing more will go to it */
    bool broken, hung_up;
};

static void side_close(struct side *side)
{
    fd_drop(&side->pipe[0]);
    fd_drop(&side->pipe[1]);
}

void relay_limit_buffers(const struct flow *flow, int fd)
{
    if (flow->is_roomy)
        return;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){SMALL_BUFFER}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SMALL_BUFFER}, sizeof(int));
}

/* A socket tells of its reset once. After that it reads as if it had been closed in order. */
static bool was_reset(const struct side *side)
{
    struct sockaddr_storage peer;
    return !side->shut && getpeername(side->fd, (void *)&peer, &(socklen_t){sizeof peer}) < 0;
}

static void take_in(struct flow *flow, struct side *from)
{
    if (from->pipe[0] < 0 && pipe2(from->pipe, O_CLOEXEC | O_NONBLOCK) < 0) {
        from->ended = from->broken = true;
        return;
    }
    ssize_t n = splice(from->fd, NULL, from->pipe[1], NULL, LARGE_PIPE, SPLICE_FLAGS);
    from->readable = false;
    if (n == 0 || (n < 0 && errno != EAGAIN)) {
        from->ended = true;
        from->broken |= n < 0 || was_reset(from);
    }
    from->held = (size_t)MAX(n, 0);
    if (flow->is_roomy && from->total < LARGE_PIPE && (from->total += from->held) >= LARGE_PIPE)
        fcntl(from->pipe[1], F_SETPIPE_SZ, (int)LARGE_PIPE);
}

static void pass_on(struct flow *flow, struct side *from, struct side *to)
{
    ssize_t n = splice(from->pipe[0], NULL, to->fd, NULL, from->held, SPLICE_FLAGS);
    to->broken |= n < 0 && errno != EAGAIN;
    size_t passed = (size_t)MAX(n, 0);
    from->held -= passed;
    to->writable = from->held == 0;
    flow_count(flow, from->is_guest ? passed : 0, from->is_guest ? 0 : passed);
}

static bool wants_input(const struct side *from, const struct side *to)
{
    return !from->ended && from->held == 0 && !to->broken;
}

/* Returns whether this direction has more to do. */
static bool pump(struct flow *flow, struct side *from, struct side *to)
{
    if (wants_input(from, to) && from->readable)
        take_in(flow, from);
    if (from->held > 0 && to->writable && !to->broken)
        pass_on(flow, from, to);
    bool drained = from->ended && from->held == 0;
    if (drained && !from->broken && !to->shut) {
        to->shut = true;
        to->broken |= shutdown(to->fd, SHUT_WR) < 0;
    }
    return !drained && !to->broken;
}

static struct pollfd interest(const struct side *side, const struct side *other)
{
    short events = (short)((wants_input(side, other) ? POLLIN : 0) |
                           (other->held > 0 && !side->broken ? POLLOUT : 0));
    /* With no events we still hear of a reset, but a hang-up would be told without end. */
    return (struct pollfd){events || !side->hung_up ? side->fd : -1, events, 0};
}

static void note(struct side *side, short events)
{
    side->readable |= (events & (POLLIN | POLLHUP | POLLERR)) != 0;
    side->writable |= (events & (POLLOUT | POLLHUP | POLLERR)) != 0;
    side->hung_up |= (events & (POLLHUP | POLLERR)) != 0;
    side->broken |= (events & POLLERR) != 0;
}

/* A reset would throw away what the socket has not sent yet. No event tells when that is gone. */
static void await_sent(struct flow *flow, int fd, int64_t deadline)
{
    int unsent;
    while (ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 && monotonic_ms() < deadline &&
           flow_wait(flow, &(struct pollfd){.fd = fd}, 1, deadline_in(2)) == 0)
        continue;
}

bool relay_run(struct flow *flow)
{
    CLEANUP(side_close)
    struct side guest = {flow->guest_fd, {-1, -1}, .is_guest = true, .writable = true};
    CLEANUP(side_close) struct side upstream = {flow->upstream_fd, {-1, -1}, .writable = true};
    int64_t deadline = NO_DEADLINE;
    for (;;) {
        bool goes_out = pump(flow, &guest, &upstream), comes_in = pump(flow, &upstream, &guest);
        if (deadline == NO_DEADLINE && (guest.broken || upstream.broken))
            deadline = deadline_in(LAST_BYTES_MS);
        if (!comes_in && !goes_out)
            break;
        struct pollfd fds[] = {interest(&guest, &upstream), interest(&upstream, &guest)};
        if (flow_wait(flow, fds, ARRAY_LEN(fds), deadline) <= 0)
            return false;
        note(&guest, fds[0].revents);
        note(&upstream, fds[1].revents);
    }
    flow->guest_closed = upstream.shut && !upstream.broken;
    if (guest.broken != upstream.broken && !flow->guest_closed)
        flow->reset_by = guest.broken ? "by the guest" : "by the server";
    if (guest.broken != upstream.broken)
        await_sent(flow, guest.broken ? upstream.fd : guest.fd, deadline);
    return !guest.broken && !upstream.broken;
}
