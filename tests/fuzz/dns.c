/* The DNS messages and packets that a gateway reads, and what it then tells its keeper to log. */
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <resolv.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/file.h"
#include "egress/journal.h"
#include "gateway/dns.h"
#include "gateway/packet.h"
#include "support/fuzz.h"
#include "wire/network.h"

#define ADDRESS_RECORD_SIZE 16

/* The C library must find the name that the policy was asked about. */
static void check_name(struct bytes message, const struct dns_query *query)
{
    char name[NS_MAXDNAME];
    int len = dn_expand(message.at, message.at + message.len, message.at + NS_HFIXEDSZ, name,
                        sizeof name);
    INVARIANT(len > 0 && (size_t)len + NS_QFIXEDSZ == query->question.len);
    INVARIANT(strcasecmp(name, query->name) == 0);
}

/* It is to that query, and no resolver could take it for another query. */
static void check_response(struct buf *response, const struct dns_query *query)
{
    struct bytes rest = buf_bytes(response), counts, question;
    INVARIANT(fuzz_number(&rest, 2) == query->id);
    INVARIANT(bytes_take(&rest, NS_HFIXEDSZ - 2, &counts) &&
              bytes_take(&rest, query->question.len, &question) &&
              bytes_equal(question, query->question));
    buf_clear(response);
}

/* A query, and what the host's resolver says to it. */
static void fuzz_query(struct bytes in)
{
    struct bytes message = fuzz_part(&in), upstream = fuzz_part(&in);
    struct dns_query query;
    int rcode = dns_parse_query(message, &query);
    if (rcode < 0)
        return;
    if (*query.name && query.question.len > 0)
        check_name(message, &query);
    auto_buf response = {0};
    dns_add_response(&response, &query, rcode, upstream);
    size_t count = upstream.len / NS_INADDRSZ;
    INVARIANT(response.len == NS_HFIXEDSZ + query.question.len + count * ADDRESS_RECORD_SIZE);
    INVARIANT(dns_has_answers(buf_bytes(&response)) == (count > 0));
    INVARIANT(dns_parse_query(buf_bytes(&response), &(struct dns_query){0}) < 0);
    check_response(&response, &query);
    dns_add_truncated(&response, &query);
    INVARIANT(response.len <= DNS_DATAGRAM_MAX);
    check_response(&response, &query);
    dns_add_relayed(&response, &query, upstream);
    check_response(&response, &query);
}

static uint32_t folded_sum(struct bytes data, uint32_t sum)
{
    for (size_t i = 0; i < data.len; i++)
        sum += i % 2 ? data.at[i] : data.at[i] * 256U;
    return sum % UINT16_MAX;
}

static struct bytes after_ip_header(const struct buf *packet)
{
    INVARIANT(packet->len >= sizeof(struct iphdr) && packet->len <= NETWORK_MTU);
    return bytes_of(packet->data + sizeof(struct iphdr), packet->len - sizeof(struct iphdr));
}

static void check_segment(const struct buf *packet)
{
    struct bytes tcp = after_ip_header(packet);
    struct bytes addresses = bytes_of(packet->data + offsetof(struct iphdr, saddr), 8);
    INVARIANT(folded_sum(tcp, folded_sum(addresses, IPPROTO_TCP + (uint32_t)tcp.len)) == 0);
}

/* What the kernel is given must be the flow that was judged, and carry no data. */
static void check_syn(const struct packet *syn)
{
    auto_buf again = {0};
    auto_buf reset = {0};
    packet_add_syn(&again, syn);
    packet_add_reset(&reset, syn);
    check_segment(&again);
    check_segment(&reset);
    ((struct iphdr *)again.data)->tot_len = htons((uint16_t)again.len);
    struct packet copy;
    INVARIANT(packet_parse(buf_bytes(&again), &copy));
    INVARIANT(copy.tuple.address == syn->tuple.address && copy.tuple.port == syn->tuple.port &&
              copy.tuple.guest_port == syn->tuple.guest_port && copy.sequence == syn->sequence);
    INVARIANT(copy.payload.len == after_ip_header(&again).len);
}

static void fuzz_packet(struct bytes in)
{
    struct packet packet;
    if (!packet_parse(in, &packet))
        return;
    INVARIANT(packet.payload.at >= in.at + sizeof(struct iphdr) &&
              packet.payload.at + packet.payload.len <= in.at + in.len);
    auto_buf refusal = {0};
    packet_add_unreachable(&refusal, packet.whole, ICMP_PKT_FILTERED);
    INVARIANT(folded_sum(after_ip_header(&refusal), 0) == 0);
    if (packet.tuple.protocol == IPPROTO_TCP)
        check_syn(&packet);
}

/* Whatever a gateway sends, the log gains one line, of text that is fit to show. */
static void fuzz_event(struct bytes in)
{
    struct event event = {.verdict = (uint8_t)fuzz_number(&in, 1)};
    event.protocol = (uint8_t)fuzz_number(&in, 1);
    event.need = (uint8_t)fuzz_number(&in, 1);
    const struct {
        void *at;
        size_t size;
    } members[] = {{&event.address, sizeof event.address},
                   {event.name, sizeof event.name},
                   {event.rule, sizeof event.rule},
                   {event.detail, sizeof event.detail},
                   {&event.sent, sizeof event.sent}};
    for (size_t i = 0; i < ARRAY_LEN(members); i++) {
        struct bytes part = fuzz_part(&in);
        memcpy(members[i].at, part.at, MIN(part.len, members[i].size));
    }
    auto_fd log = fuzz_file(bytes_of_text(""));
    struct journal journal = {.used_path = "/dev/null", .log_fd = log, .log_len = 1};
    journal_add(&journal, &event);
    json_decref(journal.used);

    auto_buf line = {0};
    fuzz_drain(log, &line);
    auto_json *entry = json_parse_object(buf_bytes(&line));
    INVARIANT(entry && strchr(line.data, '\n') == line.data + line.len - 1);
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value)
        INVARIANT(fuzz_is_printable(json_text_at(entry, key)));
}

FUZZ_TARGET("dns", NULL, fuzz_query, fuzz_packet, fuzz_event)
