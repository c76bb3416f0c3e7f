#include "gateway/packet.h"

#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "wire/network.h"

#define QUOTED_MAX (sizeof(struct iphdr) + MAX_IPOPTLEN + 8)
#define FRAGMENT_MAX ((NETWORK_MTU - sizeof(struct iphdr)) / 8 * 8)

static bool copy_head(struct bytes data, void *into, size_t len)
{
    struct bytes head;
    return bytes_take(&data, len, &head) && memcpy(into, head.at, len);
}

static bool parse_syn(struct packet *packet)
{
    struct tcphdr tcp;
    struct bytes rest = packet->payload;
    if (!copy_head(rest, &tcp, sizeof tcp) || tcp.th_off < sizeof tcp / 4 ||
        !bytes_take(&rest, (size_t)tcp.th_off * 4, &packet->payload) ||
        (tcp.th_flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) != TH_SYN)
        return false;
    packet->tuple.guest_port = ntohs(tcp.th_sport);
    packet->tuple.port = ntohs(tcp.th_dport);
    packet->sequence = ntohl(tcp.th_seq);
    return true;
}

bool packet_parse(struct bytes data, struct packet *ret)
{
    struct iphdr ip;
    struct bytes header, rest = data;
    if (!copy_head(data, &ip, sizeof ip) || ip.version != IPVERSION || ip.ihl < sizeof ip / 4 ||
        !bytes_take(&rest, (size_t)ip.ihl * 4, &header) || ntohs(ip.tot_len) < header.len ||
        ntohl(ip.saddr) != NETWORK_GUEST || (ntohs(ip.frag_off) & IP_OFFMASK) != 0)
        return false;
    *ret = (struct packet){
        .tuple = {.protocol = ip.protocol, .address = ntohl(ip.daddr)},
        .whole = data,
        .payload = bytes_of(rest.at, MIN(rest.len, ntohs(ip.tot_len) - header.len)),
    };
    if (ip.protocol == IPPROTO_ICMP)
        return ret->payload.len > 0 && ICMP_INFOTYPE(ret->payload.at[0]);
    return ip.protocol != IPPROTO_TCP || parse_syn(ret);
}

/* The kernel fills in the length and the checksum. */
static void add_ip_header(struct buf *out, struct iphdr ip)
{
    ip.version = IPVERSION;
    ip.ihl = sizeof ip / 4;
    ip.ttl = IPDEFTTL;
    ip.saddr = htonl(ip.saddr);
    ip.daddr = htonl(ip.daddr);
    buf_add(out, &ip, sizeof ip);
}

static uint32_t sum_of(struct bytes data)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < data.len; i++)
        sum += (uint32_t)data.at[i] << (i % 2 ? 0 : 8);
    return sum;
}

/* Appends `content` with its checksum filled in at `offset`. */
static void add_summed(struct buf *out, struct bytes content, size_t offset, uint32_t sum)
{
    buf_add(out, content.at, content.len);
    char *start = out->data + out->len - content.len;
    memset(start + offset, 0, 2);
    for (sum += sum_of(bytes_of(start, content.len)); sum > UINT16_MAX;)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    memcpy(start + offset, &(uint16_t){htons((uint16_t)~sum)}, 2);
}

static void add_segment(struct buf *out, uint32_t from, uint32_t to, struct bytes tcp)
{
    const uint32_t pseudo_header[] = {htonl(from), htonl(to), htonl(IPPROTO_TCP << 16 | tcp.len)};
    add_ip_header(out, (struct iphdr){.protocol = IPPROTO_TCP, .saddr = from, .daddr = to});
    add_summed(out, tcp, offsetof(struct tcphdr, th_sum),
               sum_of(bytes_of(pseudo_header, sizeof pseudo_header)));
}

void packet_add_syn(struct buf *out, const struct packet *syn)
{
    add_segment(out, NETWORK_GUEST, syn->tuple.address, syn->payload);
}

void packet_add_reset(struct buf *out, const struct packet *syn)
{
    struct tcphdr tcp = {
        .th_sport = htons(syn->tuple.port),
        .th_dport = htons(syn->tuple.guest_port),
        .th_ack = htonl(syn->sequence + 1),
        .th_off = sizeof tcp / 4,
        .th_flags = TH_RST | TH_ACK,
    };
    add_segment(out, syn->tuple.address, NETWORK_GUEST, bytes_of(&tcp, sizeof tcp));
}

void packet_add_unreachable(struct buf *out, struct bytes cause, uint8_t code)
{
    auto_buf icmp = {0};
    buf_add(&icmp, &(struct icmphdr){.type = ICMP_DEST_UNREACH, .code = code},
            sizeof(struct icmphdr));
    buf_add(&icmp, cause.at, MIN(cause.len, QUOTED_MAX));
    add_ip_header(
        out,
        (struct iphdr){.protocol = IPPROTO_ICMP, .saddr = NETWORK_GATEWAY, .daddr = NETWORK_GUEST});
    add_summed(out, buf_bytes(&icmp), offsetof(struct icmphdr, checksum), 0);
}

/* A checksum of zero means that there is none, and nothing on this link changes a bit. */
static void add_udp_header(struct buf *out, uint16_t from, uint16_t to, size_t payload_len)
{
    struct udphdr udp = {.uh_sport = htons(from),
                         .uh_dport = htons(to),
                         .uh_ulen = htons((uint16_t)(sizeof udp + payload_len))};
    buf_add(out, &udp, sizeof udp);
}

void packet_add_datagram_head(struct buf *out, const struct tuple *tuple)
{
    add_ip_header(out,
                  (struct iphdr){.protocol = IPPROTO_UDP,
                                 .tot_len = htons(sizeof(struct iphdr) + sizeof(struct udphdr)),
                                 .saddr = NETWORK_GUEST,
                                 .daddr = tuple->address});
    add_udp_header(out, tuple->guest_port, tuple->port, 0);
}

void packet_send(int fd, const struct buf *packet)
{
    send(fd, packet->data, packet->len, 0);
}

void packet_send_datagram(int fd, const struct tuple *tuple, struct bytes payload)
{
    static _Atomic uint32_t sent;
    /* For an id of 0 the kernel would choose one, and another for each fragment. */
    uint16_t id = (uint16_t)(sent++ % UINT16_MAX + 1);
    auto_buf datagram = {0};
    auto_buf packet = {0};
    add_udp_header(&datagram, tuple->port, tuple->guest_port, payload.len);
    buf_add(&datagram, payload.at, payload.len);
    for (size_t at = 0; at < datagram.len; at += FRAGMENT_MAX, buf_clear(&packet)) {
        size_t len = MIN(datagram.len - at, FRAGMENT_MAX);
        uint16_t place = (uint16_t)(at / 8 | (at + len < datagram.len ? IP_MF : 0));
        add_ip_header(&packet, (struct iphdr){.protocol = IPPROTO_UDP,
                                              .id = id,
                                              .frag_off = htons(place),
                                              .saddr = tuple->address,
                                              .daddr = NETWORK_GUEST});
        buf_add(&packet, datagram.data + at, len);
        packet_send(fd, &packet);
    }
}
