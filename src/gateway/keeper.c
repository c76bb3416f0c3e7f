#include "gateway/keeper.h"

#include <stdio.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "http/tcp.h"

/* Longer than the keeper takes to try a name's addresses, or a proxy. */
#define ANSWER_MS 120000
#define CONNECT_MS 30000

struct question {
    struct question *next;
    uint32_t id;
    int wake_fd, socket_fd;
    struct reply *reply;
    bool answered;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct question *questions;
static uint32_t last_id;

static void tell(const struct request *request)
{
    if (io_write_all(GATEWAY_FD_LINK, bytes_of(request, sizeof *request), NO_DEADLINE) < 0)
        _exit(0);
}

void keeper_log(const struct event *event)
{
    tell(&(struct request){REQUEST_LOG, .event = *event});
}

void keeper_note(const struct event *event)
{
    tell(&(struct request){REQUEST_NOTE, .event = *event});
}

void keeper_confirm(uint32_t configuration)
{
    tell(&(struct request){REQUEST_APPLIED, configuration});
}

int keeper_receive(struct reply *ret)
{
    int fd = -1;
    if (io_receive_fd(GATEWAY_FD_LINK, ret, sizeof *ret, &fd) <= 0)
        _exit(0);
    return fd;
}

void keeper_deliver(const struct reply *reply, int socket_fd)
{
    auto_fd unwanted = socket_fd;
    HOLD(&lock);
    struct question *question = questions;
    while (question && question->id != reply->id)
        question = question->next;
    if (!question)
        return;
    memcpy(question->reply, reply, offsetof(struct reply, data) + reply->len + 1);
    question->socket_fd = fd_take(&unwanted);
    question->answered = true;
    eventfd_write(question->wake_fd, 1);
}

static void pose(struct question *question)
{
    HOLD(&lock);
    question->id = ++last_id;
    question->next = questions;
    questions = question;
}

/* Returns whether it is over. Once it is, no other thread touches the question. */
static bool withdraw(struct question *question, bool even_unanswered)
{
    HOLD(&lock);
    if (!question->answered && !even_unanswered)
        return false;
    struct question **link = &questions;
    while (*link != question)
        link = &(*link)->next;
    *link = question->next;
    return true;
}

static void set_failure(struct reply *reply, enum reply_kind kind, const char *reason)
{
    reply->kind = kind;
    reply->len = (uint32_t)snprintf(reply->data, sizeof reply->data, "%s", reason);
}

static void await_connected(struct flow *flow, int fd, struct reply *reply)
{
    int ready = flow_wait(flow, &(struct pollfd){fd, POLLOUT, 0}, 1, deadline_in(CONNECT_MS));
    int cause = ready > 0 ? tcp_connect_failure(fd) : ETIMEDOUT;
    if (cause != 0)
        set_failure(reply, cause == ECONNREFUSED ? REPLY_FAILED : REPLY_UNREACHABLE,
                    strerror(cause));
}

enum reply_kind keeper_ask(struct flow *flow, struct request *request, struct reply *ret,
                           int *ret_socket)
{
    struct question question = {.wake_fd = flow->wake_fd, .socket_fd = -1, .reply = ret};
    memset(ret, 0, offsetof(struct reply, data));
    set_failure(ret, REPLY_UNREACHABLE, "the keeper did not answer");
    pose(&question);
    request->id = question.id;
    tell(request);
    for (int64_t deadline = deadline_in(ANSWER_MS);
         !withdraw(&question, flow_await_wake(flow, deadline) < 0);)
        continue;

    auto_fd socket_fd = question.socket_fd;
    if (ret->kind == REPLY_DONE && ret_socket && socket_fd < 0)
        set_failure(ret, REPLY_FAILED, "the gateway has no descriptor to spare");
    if (ret->kind == REPLY_DONE && ret_socket)
        await_connected(flow, socket_fd, ret);
    if (flow->cancelled)
        set_failure(ret, REPLY_DENIED, flow->cancelled);
    if (ret->kind == REPLY_DONE && ret_socket)
        *ret_socket = fd_take(&socket_fd);
    return ret->kind;
}
