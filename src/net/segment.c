#include "net/segment.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netpacket/packet.h>
#include <sched.h>
#include <signal.h>

#include <linux/filter.h>

#include "base/file.h"
#include "base/process.h"
#include "http/tcp.h"
#include "net/routes.h"
#include "net/ruleset.h"
#include "wire/network.h"

#define FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define PORT 1
#define BUILDER_STACK (256 * KIB)
/* The kernel grants what it allows. More only means that fewer of a burst are dropped. */
#define QUEUE_BYTES (4 * MIB)

static int set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value);
}

static struct sockaddr_in socket_address(uint32_t address, uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(address)}};
}

static int open_watcher(void)
{
    static const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct iphdr, protocol)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 3),
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TH_SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 2 * MAX_IPOPTLEN + sizeof(struct iphdr) + sizeof(struct tcphdr)),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {ARRAY_LEN(code), (struct sock_filter *)code};
    struct sockaddr_ll where = {.sll_family = AF_PACKET,
                                .sll_protocol = htons(ETHERTYPE_IP),
                                .sll_ifindex = (int)if_nametoindex(SEGMENT_INTERFACE)};
    auto_fd fd = socket(AF_PACKET, SOCK_DGRAM | FLAGS, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0 ||
        set_option(fd, SOL_SOCKET, SO_RCVBUF, QUEUE_BYTES) < 0 ||
        bind(fd, (struct sockaddr *)&where, sizeof where) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_transparent(int type)
{
    struct sockaddr_in where = socket_address(INADDR_LOOPBACK, PORT);
    auto_fd fd = socket(AF_INET, type | FLAGS, 0);
    if (fd < 0 || set_option(fd, SOL_IP, IP_TRANSPARENT, 1) < 0 ||
        bind(fd, (struct sockaddr *)&where, sizeof where) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_listener(void)
{
    auto_fd fd = open_transparent(SOCK_STREAM);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    /* Accepted sockets inherit these. This link has no congestion, so the plainest control will do.
     */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    tcp_prepare_for_relay(fd);
    return fd_take(&fd);
}

static int open_datagrams(void)
{
    auto_fd fd = open_transparent(SOCK_DGRAM);
    if (fd < 0 || set_option(fd, SOL_IP, IP_RECVORIGDSTADDR, 1) < 0 ||
        set_option(fd, SOL_SOCKET, SO_RCVBUF, QUEUE_BYTES) < 0)
        return -1;
    return fd_take(&fd);
}

/* A packet takes the route to `via`, whatever its header says. */
static int open_raw(uint32_t via)
{
    struct sockaddr_in where = socket_address(via, 0);
    auto_fd fd = socket(AF_INET, SOCK_RAW | FLAGS, IPPROTO_RAW);
    return fd < 0 || connect(fd, (struct sockaddr *)&where, sizeof where) < 0 ? -1 : fd_take(&fd);
}

struct job {
    struct segment *segment;
    int guest_namespace;
    struct error *err;
};

static int furnish(const struct job *job)
{
    struct segment *segment = job->segment;
    int *sockets = segment->sockets;
    /* Only to keep the link quiet: the ruleset drops IPv6 in any case. */
    file_set("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    if (job->guest_namespace >= 0 && routes_add_veth(job->guest_namespace) < 0)
        return fail_internal(job->err, "make a veth: %m");
    if (job->guest_namespace < 0 && (segment->tap = routes_add_tap()) < 0)
        return fail_internal(job->err, "make a tap with /dev/net/tun: %m");
    if (ruleset_install(PORT) < 0)
        return fail_internal(job->err, "add a rule, which needs nf_tables and nft_tproxy: %m");
    if (routes_claim_all_addresses() < 0)
        return fail_internal(job->err, "add routes: %m");
    if ((sockets[SEGMENT_WATCHER] = open_watcher()) < 0 ||
        (sockets[SEGMENT_LISTENER] = open_listener()) < 0 ||
        (sockets[SEGMENT_TO_SELF] = open_raw(INADDR_LOOPBACK)) < 0 ||
        (sockets[SEGMENT_TO_GUEST] = open_raw(NETWORK_GUEST)) < 0 ||
        (sockets[SEGMENT_DATAGRAMS] = open_datagrams()) < 0)
        return fail_internal(job->err, "open the gateway's sockets: %m");
    return 0;
}

static int run_builder(void *job)
{
    return furnish(job) < 0;
}

/*
 * A thread cannot enter a user namespace. So a child does the work, with our memory and our
 * descriptors, while this thread stands still.
 */
static int build(struct job *job)
{
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_NEWNET | SIGCHLD;
    auto_free char *stack = must(malloc(BUILDER_STACK));
    error_set(job->err, 500, "internal", "the process that makes the namespace was killed");
    pid_t pid =
        clone(run_builder, stack + BUILDER_STACK, flags | (geteuid() ? CLONE_NEWUSER : 0), job);
    if (pid < 0)
        return fail_internal(job->err, "make a namespace: %m");
    return process_wait(pid) == 0 ? 0 : -1;
}

struct segment *segment_new(int guest_namespace, struct error *err)
{
    auto_segment segment = NEW(struct segment);
    segment->tap = -1;
    for (int i = 0; i < SEGMENT_SOCKETS; i++)
        segment->sockets[i] = -1;
    if (build(&(struct job){segment, guest_namespace, err}) < 0)
        return NULL;
    return TAKE(segment);
}

void segment_free(struct segment **pointer)
{
    struct segment *segment = TAKE(*pointer);
    if (!segment)
        return;
    fd_drop(&segment->tap);
    for (int i = 0; i < SEGMENT_SOCKETS; i++)
        fd_drop(&segment->sockets[i]);
    free(segment);
}

int net_probe(struct error *err)
{
    auto_segment segment = segment_new(-1, err);
    return segment ? 0 : -1;
}
