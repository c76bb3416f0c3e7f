#include "gateway/main.h"

#include <netinet/ip_icmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "gateway/brokering.h"
#include "gateway/connections.h"
#include "gateway/datagrams.h"
#include "gateway/dns.h"
#include "gateway/judge.h"
#include "gateway/keeper.h"
#include "gateway/report.h"
#include "gateway/resolver.h"
#include "wire/network.h"

#define EXIT_BROKEN 2
/* For a descriptor to come free, with a connection left in the queue. */
#define ACCEPT_RETRY_MS 20

static void configure(int fd, uint32_t id)
{
    struct error err;
    auto_json *configuration = json_loadfd(fd, 0, NULL);
    brokering_configure(json_object_get(configuration, "authority"));
    if (judge_configure(configuration, id, &err) < 0)
        _exit(EXIT_BROKEN);
}

static enum reply_kind hear_keeper(void)
{
    struct reply reply;
    auto_fd fd = keeper_receive(&reply);
    if (reply.kind == REPLY_CONFIGURE)
        configure(fd, reply.id);
    else if (reply.kind == REPLY_TRUST)
        brokering_add_trust(fd_take(&fd));
    else
        keeper_deliver(&reply, fd_take(&fd));
    return reply.kind;
}

static void *follow_keeper(void *unused)
{
    for (;;)
        hear_keeper();
    return NULL;
}

static void read_watcher(void)
{
    uint8_t room[256];
    ssize_t n = read(SEGMENT_FD(SEGMENT_WATCHER), room, sizeof room);
    struct packet packet;
    if (n < 0 || !packet_parse(bytes_of(room, (size_t)n), &packet))
        return;
    if (packet.tuple.protocol == IPPROTO_TCP) {
        connections_begin(&packet);
        return;
    }
    report_refusal(&packet.tuple, VERDICT_DENIED, "only TCP and UDP leave a sandbox");
    auto_buf answer = {0};
    packet_add_unreachable(&answer, packet.whole, ICMP_PKT_FILTERED);
    packet_send(SEGMENT_FD(SEGMENT_TO_GUEST), &answer);
}

static void read_listener(void)
{
    struct sockaddr_in guest = {0};
    int fd = accept4(SEGMENT_FD(SEGMENT_LISTENER), (struct sockaddr *)&guest,
                     &(socklen_t){sizeof guest}, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        connections_adopt(fd, ntohs(guest.sin_port));
    else if (errno == EMFILE || errno == ENFILE)
        sleep_ms(ACCEPT_RETRY_MS);
}

static void read_datagram(void)
{
    static uint8_t room[IP_MAXPACKET];
    struct sockaddr_in guest, wanted;
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof wanted)];
    } control;
    struct msghdr message = {&guest, sizeof guest, &(struct iovec){room, sizeof room},
                             1,      &control,     sizeof control};
    ssize_t n = recvmsg(SEGMENT_FD(SEGMENT_DATAGRAMS), &message, 0);
    if (n < 0 || !CMSG_FIRSTHDR(&message) || control.header.cmsg_type != IP_ORIGDSTADDR)
        return;
    memcpy(&wanted, CMSG_DATA(&control.header), sizeof wanted);
    struct tuple tuple = {IPPROTO_UDP, ntohs(guest.sin_port), ntohs(wanted.sin_port),
                          ntohl(wanted.sin_addr.s_addr)};
    bool is_query = tuple.address == NETWORK_GATEWAY && tuple.port == DNS_PORT;
    (is_query ? resolver_receive : datagrams_receive)(&tuple, bytes_of(room, (size_t)n));
}

int gateway_main(void)
{
    prctl(PR_SET_NAME, "sandlot-gateway");
    signal(SIGPIPE, SIG_IGN);
    flows_meter =
        mmap(NULL, sizeof *flows_meter, PROT_READ | PROT_WRITE, MAP_SHARED, GATEWAY_FD_METER, 0);
    if (flows_meter == MAP_FAILED)
        return EXIT_BROKEN;
    /* Until there is a policy, the guest's packets wait in the sockets. */
    while (hear_keeper() != REPLY_CONFIGURE)
        continue;
    if (thread_start(follow_keeper, NULL, NULL) < 0)
        return EXIT_BROKEN;

    static void (*const readers[])(void) = {read_listener, read_watcher, read_datagram};
    struct pollfd fds[] = {{SEGMENT_FD(SEGMENT_LISTENER), POLLIN, 0},
                           {SEGMENT_FD(SEGMENT_WATCHER), POLLIN, 0},
                           {SEGMENT_FD(SEGMENT_DATAGRAMS), POLLIN, 0}};
    while (poll(fds, ARRAY_LEN(fds), -1) >= 0)
        for (size_t i = 0; i < ARRAY_LEN(fds); i++)
            if (fds[i].revents)
                readers[i]();
    return EXIT_BROKEN;
}
