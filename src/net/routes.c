#include "net/routes.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "net/netlink.h"
#include "wire/network.h"

#define CREATE (NLM_F_CREATE | NLM_F_ACK)
/* Fixed, so that what a template's ARP cache holds is true for every clone. */
#define GATEWAY_MAC "02:00:00:00:00:01"

static void put_mac(struct netlink *batch, uint16_t type, const char *text)
{
    struct ether_addr mac;
    ether_aton_r(text, &mac);
    netlink_put(batch, type, BYTES_OF(mac));
}

int routes_add_tap(void)
{
    struct ifreq request = {.ifr_name = SEGMENT_INTERFACE};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    auto_fd tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
    return tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ? -1 : fd_take(&tap);
}

int routes_add_veth(int namespace_fd)
{
    /* With one index for both ends, the kernel would take a second to tell of the carrier. */
    const struct ifinfomsg link = {.ifi_index = 3}, peer = {.ifi_index = 2};
    auto_netlink batch = {0};
    netlink_begin(&batch, RTM_NEWLINK, CREATE, BYTES_OF(link));
    netlink_put_text(&batch, IFLA_IFNAME, SEGMENT_INTERFACE);
    netlink_nest(&batch, IFLA_LINKINFO);
    netlink_put_text(&batch, IFLA_INFO_KIND, "veth");
    netlink_nest(&batch, IFLA_INFO_DATA);
    netlink_nest(&batch, VETH_INFO_PEER);
    buf_add(&batch.data, &peer, sizeof peer);
    netlink_put_text(&batch, IFLA_IFNAME, "eth0");
    put_mac(&batch, IFLA_ADDRESS, NETWORK_GUEST_MAC);
    netlink_put_u32(&batch, IFLA_NET_NS_FD, (uint32_t)namespace_fd);
    while (batch.depth > 0)
        netlink_end(&batch);
    return netlink_send(NETLINK_ROUTE, &batch, NULL);
}

static void bring_up(struct netlink *batch, unsigned index, const char *mac)
{
    struct ifinfomsg link = {.ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    netlink_begin(batch, RTM_NEWLINK, NLM_F_ACK, BYTES_OF(link));
    if (mac)
        put_mac(batch, IFLA_ADDRESS, mac);
    netlink_end(batch);
}

static void add_address(struct netlink *batch, unsigned index, uint32_t address, uint8_t bits)
{
    struct ifaddrmsg header = {.ifa_family = AF_INET, .ifa_prefixlen = bits, .ifa_index = index};
    header.ifa_scope = address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? RT_SCOPE_HOST : 0;
    netlink_begin(batch, RTM_NEWADDR, CREATE, BYTES_OF(header));
    netlink_put_be32(batch, IFA_LOCAL, address);
    netlink_end(batch);
}

int routes_set_up_guest(bool has_gateway)
{
    unsigned loopback = if_nametoindex("lo"), interface = if_nametoindex("eth0");
    auto_netlink batch = {0};
    bring_up(&batch, loopback, NULL);
    add_address(&batch, loopback, IPV4(127, 0, 1, 1), 8);
    if (has_gateway) {
        struct rtmsg everything = {.rtm_family = AF_INET,
                                   .rtm_table = RT_TABLE_MAIN,
                                   .rtm_protocol = RTPROT_BOOT,
                                   .rtm_type = RTN_UNICAST};
        bring_up(&batch, interface, NULL);
        add_address(&batch, interface, NETWORK_GUEST, NETWORK_PREFIX_BITS);
        netlink_begin(&batch, RTM_NEWROUTE, CREATE, BYTES_OF(everything));
        netlink_put_be32(&batch, RTA_GATEWAY, NETWORK_GATEWAY);
        netlink_end(&batch);
    }
    return netlink_send(NETLINK_ROUTE, &batch, NULL);
}

int routes_claim_all_addresses(void)
{
    unsigned loopback = if_nametoindex("lo"), interface = if_nametoindex(SEGMENT_INTERFACE);
    auto_netlink batch = {0};
    bring_up(&batch, loopback, NULL);
    bring_up(&batch, interface, GATEWAY_MAC);

    add_address(&batch, interface, NETWORK_GATEWAY, NETWORK_PREFIX_BITS);

    struct ndmsg guest = {
        .ndm_family = AF_INET, .ndm_ifindex = (int)interface, .ndm_state = NUD_PERMANENT};
    netlink_begin(&batch, RTM_NEWNEIGH, CREATE, BYTES_OF(guest));
    netlink_put_be32(&batch, NDA_DST, NETWORK_GUEST);
    put_mac(&batch, NDA_LLADDR, NETWORK_GUEST_MAC);
    netlink_end(&batch);

    struct rtmsg everything = {
        .rtm_family = AF_INET,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_HOST,
        .rtm_type = RTN_LOCAL,
    };
    netlink_begin(&batch, RTM_NEWROUTE, CREATE, BYTES_OF(everything));
    netlink_put_u32(&batch, RTA_OIF, loopback);
    netlink_end(&batch);
    return netlink_send(NETLINK_ROUTE, &batch, NULL);
}

int routes_lead_home(struct address address)
{
    uint32_t ipv4;
    bool is_ipv4 = address_to_ipv4(address, &ipv4);
    struct rtmsg route = {.rtm_family = is_ipv4 ? AF_INET : AF_INET6,
                          .rtm_dst_len = is_ipv4 ? 32 : 128};
    auto_netlink batch = {0};
    netlink_begin(&batch, RTM_GETROUTE, NLM_F_ACK, BYTES_OF(route));
    if (is_ipv4)
        netlink_put_be32(&batch, RTA_DST, ipv4);
    else
        netlink_put(&batch, RTA_DST, BYTES_OF(address.bytes));
    netlink_end(&batch);

    auto_buf reply = {0};
    /* The host always has a route to its own addresses. */
    if (netlink_send(NETLINK_ROUTE, &batch, &reply) < 0)
        return errno == ENETUNREACH || errno == EHOSTUNREACH ? 0 : -1;
    return reply.len < sizeof route || ((const struct rtmsg *)reply.data)->rtm_type != RTN_UNICAST;
}
