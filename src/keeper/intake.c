#include "keeper/intake.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "engine/agent_calls.h"
#include "keeper/channel.h"

#define READ_MAX (64 * KIB)
/* The kernel's limit for one message. It closes those that find no room. */
#define PASSED_MAX 253
#define NS_PER_MS 1000000
/* Several times what one costs. An honest agent that is kept waiting sends larger ones. */
#define FRAME_NS 10000
#define BURST_MS 10

/*
 * A container's agent has the socket itself, and could pass a descriptor that takes for ever to
 * close. That fails with EPROTO, and stays open until we exit.
 */
static ssize_t fill(struct frame_reader *agent)
{
    buf_consume(&agent->data, agent->taken);
    agent->taken = 0;
    char control[CMSG_SPACE(PASSED_MAX * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){buf_reserve(&agent->data, READ_MAX), READ_MAX},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    ssize_t n = recvmsg(agent->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (n < 0)
        return -1;
    buf_grew(&agent->data, (size_t)n);
    if (message.msg_controllen == 0 && !(message.msg_flags & MSG_CTRUNC))
        return n;
    errno = EPROTO;
    return -1;
}

static void pace_count_frame(struct pace *pace)
{
    int64_t earliest = clock_ns(CLOCK_MONOTONIC) - BURST_MS * NS_PER_MS;
    pace->paid_until_ns = MAX(pace->paid_until_ns, earliest) + FRAME_NS;
}

int64_t pace_rest_until(const struct pace *pace)
{
    int64_t until = pace->paid_until_ns / NS_PER_MS;
    return until > monotonic_ms() ? until : NO_DEADLINE;
}

static bool take_answer(struct keeper *keeper, const struct frame *frame)
{
    if (frame->type != AGENT_DONE && frame->type != AGENT_FAILED)
        return false;
    keeper->last_answer.status = 0;
    if (frame->type == AGENT_FAILED)
        agent_failure(frame->payload, &keeper->last_answer);
    keeper->answers_owed--;
    pthread_cond_broadcast(&keeper->changed);
    return true;
}

static enum outcome breach(struct keeper *keeper, const char *what)
{
    agent_breach(what, &keeper->fault);
    return BROKEN;
}

static enum outcome take_frame(struct keeper *keeper, const struct frame *frame)
{
    if (frame->channel != 0) {
        if (channel_receive(keeper, frame))
            return GOES_ON;
    } else if (keeper->answers_owed > 0) {
        if (take_answer(keeper, frame))
            return GOES_ON;
    } else if (keeper->stop_reason && frame->type == AGENT_DONE) {
        return FLUSHED;
    } else if (keeper->stop_reason && frame->type == AGENT_FAILED) {
        agent_report(frame->payload, &keeper->fault);
        return BROKEN;
    }
    agent_breach_by_frame(frame, &keeper->fault);
    return BROKEN;
}

enum outcome intake_read(struct keeper *keeper)
{
    struct frame_reader *agent = &keeper->machine->agent;
    ssize_t n = fill(agent);
    if (n < 0 && errno == EPROTO)
        return breach(keeper, "a descriptor");
    if (n == 0 || (n < 0 && errno != EAGAIN))
        return VANISHED;

    enum outcome outcome = GOES_ON;
    struct frame frame;
    for (int found; outcome == GOES_ON && (found = frame_next(agent, &frame)) != 0;) {
        pace_count_frame(&keeper->pace);
        outcome = found < 0 ? breach(keeper, AGENT_OVERSIZE) : take_frame(keeper, &frame);
    }
    return outcome;
}
