#include "gateway/brokering.h"

#include <sched.h>
#include <stdio.h>

#include "base/text.h"
#include "broker/broker.h"
#include "gateway/keeper.h"
#include "gateway/relay.h"
#include "gateway/report.h"

/* Well within a token's life. */
#define TOKEN_REUSE_MS 60000
#define CROWD 8

static int trust_fds[GATEWAY_TRUST_FILES_MAX];
static size_t trust_count;
static struct broker *broker;
static _Atomic int serving;

static pthread_mutex_t tokens_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *tokens; /* by forwardURL */
static int64_t tokens_deadline;

void brokering_add_trust(int fd)
{
    if (!broker && trust_count < ARRAY_LEN(trust_fds))
        trust_fds[trust_count++] = fd;
    else
        close(fd);
}

void brokering_configure(const json_t *authority)
{
    if (!broker)
        broker = broker_new(authority, trust_fds, trust_count);
    HOLD(&tokens_lock);
    tokens_deadline = 0;
}

struct brokered {
    struct flow *flow;
    const struct rule *last_logged;
    bool takes_turns;
};

static struct flow *flow_of(void *context)
{
    return ((struct brokered *)context)->flow;
}

/*
 * A thread that wakes takes the CPU from whoever woke it, so each request would cost several
 * switches between processes. In a crowd, threads take turns instead, and mostly find their answer
 * there without having slept.
 */
static void mind_crowd(struct brokered *brokered)
{
    bool is_crowded = serving >= CROWD;
    if (brokered->takes_turns != is_crowded)
        sched_setscheduler(0, is_crowded ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
    brokered->takes_turns = is_crowded;
    if (is_crowded)
        sched_yield();
}

static int wait_for(void *context, struct pollfd *fds, size_t count, int64_t deadline)
{
    mind_crowd(context);
    return flow_wait(flow_of(context), fds, count, deadline);
}

static int dial(void *context, const char *forward_url, struct error *err)
{
    struct flow *flow = flow_of(context);
    struct request request = {forward_url ? REQUEST_FORWARD : REQUEST_STREAM,
                              .port = flow->facts.port};
    TEXT_COPY(request.name, forward_url ? forward_url : flow->facts.sni);
    struct reply reply;
    int fd;
    if (keeper_ask(flow, &request, &reply, &fd) != REPLY_DONE) {
        if (reply.kind == REPLY_DENIED)
            report_undialled(flow, &reply);
        return fail(err, 502, "bad_gateway", "%.200s", reply.data);
    }
    relay_limit_buffers(flow, fd);
    HOLD(&flows_lock);
    flow->dialled = reply.dialled;
    return fd;
}

static bool recall_token(const char *forward_url, struct buf *out)
{
    HOLD(&tokens_lock);
    if (monotonic_ms() >= tokens_deadline) {
        json_decref(tokens);
        tokens = json_object();
        tokens_deadline = deadline_in(TOKEN_REUSE_MS);
    }
    buf_add_text(out, json_text_at(tokens, forward_url));
    return json_object_get(tokens, forward_url);
}

static int token(void *context, const char *forward_url, struct buf *out, struct error *err)
{
    if (recall_token(forward_url, out))
        return 0;
    struct request request = {REQUEST_TOKEN};
    TEXT_COPY(request.name, forward_url);
    struct reply reply;
    if (keeper_ask(flow_of(context), &request, &reply, NULL) != REPLY_DONE)
        return fail(err, 502, "bad_gateway", "%.200s", reply.data);
    buf_add_text(out, reply.data);
    HOLD(&tokens_lock);
    json_put_text(tokens, forward_url, reply.data);
    return 0;
}

static void report(void *context, const struct broker_event *happened)
{
    static const char *const actions[] = {
        [RULE_TRANSFORM] = "transform", [RULE_FORWARD] = "forwardURL", [RULE_RESPOND] = "response"};
    struct brokered *brokered = context;
    const struct flow *flow = brokered->flow;
    /* A run of requests that meet one rule is one decision, or it would soon be all of the log. */
    if (!happened->problem && happened->rule == brokered->last_logged)
        return;
    brokered->last_logged = happened->problem ? NULL : happened->rule;
    struct event event = report_event(flow, !happened->problem  ? VERDICT_ALLOWED
                                            : happened->refused ? VERDICT_DENIED
                                                                : VERDICT_FAILED);
    auto_buf detail = {0};
    if (happened->method) {
        event.protocol = PROTOCOL_HTTP;
        buf_printf(&detail, "%.16s", happened->method);
    }
    if (happened->rule)
        buf_printf(&detail, " met rule %td, %s", happened->rule - flow->decision.domain->rules,
                   actions[happened->rule->action]);
    if (happened->problem)
        buf_printf(&detail, "%s%s", detail.len > 0 ? ": " : "", happened->problem);
    TEXT_COPY(event.detail, buf_text(&detail));
    keeper_log(&event);
}

static void count(void *context, size_t sent, size_t received)
{
    flow_count(flow_of(context), sent, received);
}

bool brokering_serve(struct flow *flow, struct bytes hello)
{
    static const struct broker_host host = {wait_for, dial, token, report, count};
    serving++;
    bool in_order = broker_serve(broker, &(struct broker_flow){
                                             .host = &host,
                                             .flow = &(struct brokered){flow},
                                             .guest_fd = flow->guest_fd,
                                             .hello = hello,
                                             .name = flow->facts.sni,
                                             .port = flow->facts.port,
                                             .domain = flow->decision.domain,
                                         });
    serving--;
    return in_order;
}
