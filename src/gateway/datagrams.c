#include "gateway/datagrams.h"

#include <netinet/ip_icmp.h>

#include "gateway/judge.h"
#include "gateway/report.h"

#define IDLE_MS 180000
#define DATAGRAM_MAX (IP_MAXPACKET - 28)
#define QUEUE_MAX (128 * KIB)
/* Below the limit, since a flow that was told to go takes a moment. */
#define EVICT_ABOVE (GATEWAY_UDP_FLOWS_MAX * 3 / 4)

static void refuse(const struct tuple *tuple, uint8_t code)
{
    auto_buf cause = {0};
    auto_buf answer = {0};
    packet_add_datagram_head(&cause, tuple);
    packet_add_unreachable(&answer, buf_bytes(&cause), code);
    packet_send(SEGMENT_FD(SEGMENT_TO_GUEST), &answer);
}

/* A connected socket reports an ICMP error at its next read or write. */
static void pass_error_on(const struct flow *flow)
{
    if (errno == ECONNREFUSED)
        refuse(&flow->tuple, ICMP_PORT_UNREACH);
}

/* With the lock. What finds no room is lost, as on a wire. */
static void send_out(struct flow *flow, struct bytes payload)
{
    flow->active_at = monotonic_ms();
    if (send(flow->upstream_fd, payload.at, payload.len, 0) < 0)
        pass_error_on(flow);
    else
        flow_count(flow, payload.len, 0);
}

static void send_queued(struct flow *flow)
{
    HOLD(&flows_lock);
    struct bytes queue = buf_bytes(&flow->packets), payload;
    for (uint64_t len;
         !flow->cancelled && bytes_take_uint(&queue, 2, &len) && bytes_take(&queue, len, &payload);)
        send_out(flow, payload);
    buf_free(&flow->packets);
}

/* Returns when the flow will have been idle for long enough. If that is past, it takes no more. */
static int64_t note_activity(struct flow *flow, ssize_t received)
{
    HOLD(&flows_lock);
    if (received >= 0) {
        flow->active_at = monotonic_ms();
        flow_count(flow, 0, (size_t)received);
    }
    if (monotonic_ms() >= flow->active_at + IDLE_MS)
        flow_cancel(flow, "idle");
    return flow->active_at + IDLE_MS;
}

static void pass_replies(struct flow *flow)
{
    auto_free char *room = must(malloc(DATAGRAM_MAX));
    struct pollfd upstream = {flow->upstream_fd, POLLIN, 0};
    for (ssize_t n = -1; flow_wait(flow, &upstream, 1, note_activity(flow, n)) >= 0;) {
        if ((n = recv(upstream.fd, room, DATAGRAM_MAX, 0)) < 0)
            pass_error_on(flow);
        else
            packet_send_datagram(SEGMENT_FD(SEGMENT_TO_GUEST), &flow->tuple,
                                 bytes_of(room, (size_t)n));
    }
}

static void run_exchange(struct flow *flow)
{
    struct facts facts = judge_first_facts(&flow->tuple);
    struct reply reply;
    if (judge_flow(flow, &facts) != ACTION_PASS) {
        report_denied(flow);
    } else if (judge_dial(flow, &reply) != REPLY_DONE) {
        report_undialled(flow, &reply);
    } else {
        report_allowed(flow);
        send_queued(flow);
        pass_replies(flow);
        report_end(flow, true);
        return;
    }
    /* First, so that the guest's next datagram gets an answer of its own. */
    pthread_mutex_lock(&flows_lock);
    flow_cancel(flow, "refused");
    pthread_mutex_unlock(&flows_lock);
    refuse(&flow->tuple, ICMP_PKT_FILTERED);
}

struct census {
    size_t count;
    struct flow *idlest;
};

static void count_exchange(struct flow *flow, void *context)
{
    struct census *census = context;
    if (flow->kind != FLOW_DATAGRAMS || flow->cancelled)
        return;
    census->count++;
    if (!census->idlest || flow->active_at < census->idlest->active_at)
        census->idlest = flow;
}

static bool start(const struct tuple *tuple, struct bytes payload)
{
    struct census census = {0};
    flows_visit(count_exchange, &census);
    if (census.count > EVICT_ABOVE)
        flow_cancel(census.idlest, "it made room for a newer one");
    auto_buf queue = {0};
    buf_add_uint(&queue, 2, payload.len);
    buf_add(&queue, payload.at, payload.len);
    return flow_start(&(struct flow){.kind = FLOW_DATAGRAMS, run_exchange, *tuple},
                      buf_bytes(&queue));
}

static bool deliver(const struct tuple *tuple, struct bytes payload)
{
    HOLD(&flows_lock);
    struct flow *flow = flow_find(tuple, NULL);
    if (!flow)
        return start(tuple, payload);
    if (flow->packets.len == 0) {
        send_out(flow, payload);
    } else if (flow->packets.len < QUEUE_MAX) {
        buf_add_uint(&flow->packets, 2, payload.len);
        buf_add(&flow->packets, payload.at, payload.len);
    }
    return true;
}

void datagrams_receive(const struct tuple *tuple, struct bytes payload)
{
    if (deliver(tuple, payload))
        return;
    report_refusal(tuple, VERDICT_FAILED, REASON_TOO_MANY);
    refuse(tuple, ICMP_PKT_FILTERED);
}
