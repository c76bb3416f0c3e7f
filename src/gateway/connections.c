#include "gateway/connections.h"

#include <netinet/ip_icmp.h>
#include <sys/eventfd.h>

#include "gateway/brokering.h"
#include "gateway/dns.h"
#include "gateway/inspect.h"
#include "gateway/judge.h"
#include "gateway/postgres.h"
#include "gateway/relay.h"
#include "gateway/report.h"
#include "gateway/resolver.h"
#include "http/tcp.h"
#include "wire/network.h"

#define HANDSHAKE_MS 30000

static void refuse(const struct packet *syn, bool as_unreachable)
{
    auto_buf answer = {0};
    if (as_unreachable)
        packet_add_unreachable(&answer, syn->whole, ICMP_HOST_UNREACH);
    else
        packet_add_reset(&answer, syn);
    packet_send(SEGMENT_FD(SEGMENT_TO_GUEST), &answer);
}

static bool has_guest(struct flow *flow)
{
    HOLD(&flows_lock);
    flow->awaits_guest = flow->guest_fd < 0;
    return !flow->awaits_guest;
}

/* Lets the kernel answer the SYN, and waits for flow->guest_fd. */
static int accept_guest(struct flow *flow, const struct packet *syn)
{
    auto_buf released = {0};
    packet_add_syn(&released, syn);
    if (!has_guest(flow) && !flow->cancelled)
        packet_send(SEGMENT_FD(SEGMENT_TO_SELF), &released);
    for (int64_t deadline = deadline_in(HANDSHAKE_MS); !has_guest(flow);)
        if (flow_await_wake(flow, deadline) < 0)
            return -1;
    relay_limit_buffers(flow, flow->guest_fd);
    return 0;
}

static enum reply_kind dial(struct flow *flow)
{
    struct reply reply;
    if (judge_dial(flow, &reply) == REPLY_DONE)
        relay_limit_buffers(flow, flow->upstream_fd);
    else
        report_undialled(flow, &reply);
    return reply.kind;
}

static void close_gently(struct flow *flow, int *fd)
{
    HOLD(&flows_lock);
    if (*fd >= 0 && !flow->cancelled)
        tcp_close_gently(fd);
}

static bool pass(struct flow *flow, struct inspection *inspection)
{
    if (inspection_replay(flow, inspection) < 0) {
        HOLD(&flows_lock);
        flow_cancel(flow, "the server did not agree to PostgreSQL's TLS");
        return false;
    }
    return relay_run(flow);
}

/* Returns whether it ended in order. */
static bool serve_accepted(struct flow *flow)
{
    CLEANUP(inspection_free) struct inspection inspection = {.facts = flow->facts};
    if (inspect(flow, &inspection) < 0) {
        report_end(flow, false);
        return false;
    }
    bool cancels = postgres_adopt_cancel(flow, &inspection);
    enum action action = judge_flow(flow, &inspection.facts);
    if (action == ACTION_DENY) {
        report_denied(flow);
        return false;
    }
    /* What was dialled for an address must not serve a name. */
    if (action != ACTION_PASS && flow->upstream_fd >= 0) {
        inspection.owes_postgres_request = inspection.facts.is_postgres;
        close_gently(flow, &flow->upstream_fd);
    }
    if (action != ACTION_BROKER && flow->upstream_fd < 0 && dial(flow) != REPLY_DONE)
        return false;
    report_allowed(flow);
    bool in_order = action == ACTION_BROKER ? brokering_serve(flow, buf_bytes(&inspection.first))
                    : cancels               ? postgres_pass_cancel(flow, &inspection)
                                            : pass(flow, &inspection);
    report_end(flow, in_order);
    return in_order;
}

static bool serve(struct flow *flow, const struct packet *syn)
{
    if (flow->tuple.address == NETWORK_GATEWAY && flow->tuple.port == DNS_PORT)
        return accept_guest(flow, syn) == 0 && resolver_serve_stream(flow);

    struct facts facts = judge_first_facts(&flow->tuple);
    enum action action = judge_flow(flow, &facts);
    if (action == ACTION_DENY)
        report_denied(flow);
    enum reply_kind dialled = action == ACTION_PASS ? dial(flow) : REPLY_DONE;
    if (action == ACTION_DENY || dialled != REPLY_DONE) {
        refuse(syn, dialled == REPLY_UNREACHABLE);
        return false;
    }
    if (accept_guest(flow, syn) == 0)
        return serve_accepted(flow);
    report_end(flow, false);
    return false;
}

/* Its sockets reset when they are closed, unless all went well. */
static void run_connection(struct flow *flow)
{
    struct packet syn;
    if (packet_parse(buf_bytes(&flow->packets), &syn) && serve(flow, &syn)) {
        close_gently(flow, &flow->guest_fd);
        close_gently(flow, &flow->upstream_fd);
    }
}

static bool start(const struct packet *syn)
{
    HOLD(&flows_lock);
    for (struct flow *it = NULL; (it = flow_find(&syn->tuple, it));) {
        if (it->sequence == syn->sequence)
            return true;
        if (it->guest_fd < 0)
            flow_cancel(it, "the guest gave up");
    }
    struct flow model = {.kind = FLOW_CONNECTION, run_connection, syn->tuple, syn->sequence};
    return flow_start(&model, syn->whole);
}

void connections_begin(const struct packet *syn)
{
    if (start(syn))
        return;
    report_refusal(&syn->tuple, VERDICT_FAILED, REASON_TOO_MANY);
    refuse(syn, false);
}

void connections_adopt(int fd, uint16_t guest_port)
{
    auto_fd unwanted = fd;
    struct sockaddr_in wanted = {0};
    getsockname(fd, (struct sockaddr *)&wanted, &(socklen_t){sizeof wanted});
    struct tuple tuple = {IPPROTO_TCP, guest_port, ntohs(wanted.sin_port),
                          ntohl(wanted.sin_addr.s_addr)};
    HOLD(&flows_lock);
    for (struct flow *it = NULL; unwanted >= 0 && (it = flow_find(&tuple, it));) {
        if (it->awaits_guest && it->guest_fd < 0) {
            it->guest_fd = fd_take(&unwanted);
            eventfd_write(it->wake_fd, 1);
        }
    }
}
