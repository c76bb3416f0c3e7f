#include "gateway/resolver.h"

#include <arpa/nameser.h>
#include <stdio.h>

#include "base/text.h"
#include "gateway/dns.h"
#include "gateway/judge.h"
#include "gateway/keeper.h"
#include "gateway/names.h"

#define STREAM_IDLE_MS 10000
/* Newer than some C libraries. */
#define TYPE_SVCB 64
#define TYPE_HTTPS 65

static void answer_addresses(const struct dns_query *query, const struct reply *reply,
                             struct event *event, struct buf *out)
{
    auto_buf addresses = {0};
    buf_add(&addresses, reply->data, reply->len);
    if (addresses.len == 0)
        buf_add_uint(&addresses, NS_INADDRSZ, names_stand_in(query->name));
    struct bytes rest = buf_bytes(&addresses);
    for (uint32_t address; bytes_take_u32(&rest, &address);) {
        names_note(query->name, address);
        if (!address_is_set(event->address))
            event->address = address_of_ipv4(address);
    }
    dns_add_response(out, query, ns_r_noerror, buf_bytes(&addresses));
}

static void look_up(struct flow *flow, const struct dns_query *query, struct event *event,
                    struct buf *out)
{
    struct request request = {query->type == ns_t_a ? REQUEST_ADDRESSES : REQUEST_RECORDS,
                              .port = query->type};
    TEXT_COPY(request.name, query->name);
    struct reply reply;
    if (keeper_ask(flow, &request, &reply, NULL) != REPLY_DONE) {
        bool is_final = reply.kind == REPLY_DENIED || reply.kind == REPLY_NO_SUCH_NAME;
        event->verdict = reply.kind == REPLY_DENIED ? VERDICT_DENIED : VERDICT_FAILED;
        TEXT_COPY(event->detail, reply.data);
        dns_add_response(out, query, is_final ? ns_r_nxdomain : ns_r_servfail, bytes_of(NULL, 0));
    } else if (query->type == ns_t_a) {
        answer_addresses(query, &reply, event, out);
    } else {
        snprintf(event->detail, sizeof event->detail, "type %d", query->type);
        dns_add_relayed(out, query, bytes_of(reply.data, reply.len));
        /* An address is used by the flow that follows. Other records are a use in themselves. */
        if (dns_has_answers(buf_bytes(out)) && query->type != ns_t_ptr)
            event->need = NEEDS_DOMAIN;
    }
}

/* Leaves `out` empty if there is to be no answer. */
static void answer(struct flow *flow, struct bytes message, size_t max, struct buf *out)
{
    struct dns_query query;
    int rcode = dns_parse_query(message, &query);
    if (rcode < 0)
        return;
    struct event event = {VERDICT_ALLOWED, PROTOCOL_DNS};
    TEXT_COPY(event.name, query.name);
    /* A guest has no IPv6 and no use for QUIC or ECH. These come with each lookup of an address. */
    bool is_idle = query.type == ns_t_aaaa || query.type == TYPE_SVCB || query.type == TYPE_HTTPS;
    if (!judge_name(query.name, event.rule) || rcode != 0) {
        event.verdict = VERDICT_DENIED;
        TEXT_COPY(event.detail, rcode != 0    ? "not an ordinary query"
                                : *query.name ? "the policy does not allow this name"
                                              : "not a valid host name");
        dns_add_response(out, &query, rcode != 0 ? rcode : ns_r_nxdomain, bytes_of(NULL, 0));
    } else if (is_idle) {
        dns_add_response(out, &query, ns_r_noerror, bytes_of(NULL, 0));
        return;
    } else {
        look_up(flow, &query, &event, out);
    }
    if (out->len > max) {
        buf_clear(out);
        dns_add_truncated(out, &query);
    }
    if (is_idle)
        snprintf(strchr(event.detail, '\0'), DETAIL_SIZE / 4, " (type %d)", query.type);
    keeper_log(&event);
}

static void run_lookup(struct flow *flow)
{
    auto_buf response = {0};
    answer(flow, buf_bytes(&flow->packets), DNS_DATAGRAM_MAX, &response);
    if (response.len > 0)
        packet_send_datagram(SEGMENT_FD(SEGMENT_TO_GUEST), &flow->tuple, buf_bytes(&response));
}

/* With too many under way it is dropped, and the guest asks again. */
void resolver_receive(const struct tuple *tuple, struct bytes query)
{
    HOLD(&flows_lock);
    flow_start(&(struct flow){.kind = FLOW_LOOKUP, run_lookup, *tuple},
               bytes_of(query.at, MIN(query.len, DNS_DATAGRAM_MAX)));
}

bool resolver_serve_stream(struct flow *flow)
{
    auto_buf input = {0};
    for (int64_t deadline = deadline_in(STREAM_IDLE_MS);;) {
        struct bytes rest = buf_bytes(&input), query;
        uint64_t len;
        if (!bytes_take_uint(&rest, 2, &len) || !bytes_take(&rest, len, &query)) {
            if (flow_read(flow, flow->guest_fd, &input, DNS_DATAGRAM_MAX, deadline) <= 0)
                return input.len == 0;
            continue;
        }
        auto_buf response = {0};
        auto_buf framed = {0};
        answer(flow, query, UINT16_MAX, &response);
        buf_add_uint(&framed, 2, response.len);
        buf_add(&framed, response.data, response.len);
        buf_consume(&input, 2 + len);
        deadline = deadline_in(STREAM_IDLE_MS);
        if (response.len == 0 || flow_write(flow, flow->guest_fd, buf_bytes(&framed), deadline) < 0)
            return false;
    }
}
