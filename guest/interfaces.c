#include "interfaces.h"

#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"
#include "wire/network.h"

static struct sockaddr socket_address(uint32_t address)
{
    union {
        struct sockaddr_in in;
        struct sockaddr any;
    } both = {.in = {.sin_family = AF_INET, .sin_addr = {htonl(address)}}};
    return both.any;
}

static int bring_up(int fd, const char *interface)
{
    struct ifreq request = {0};
    TEXT_COPY(request.ifr_name, interface);
    if (ioctl(fd, SIOCGIFFLAGS, &request) < 0)
        return -1;
    request.ifr_flags |= IFF_UP;
    return ioctl(fd, SIOCSIFFLAGS, &request);
}

static int set_address(int fd, const char *interface, unsigned long which, uint32_t address)
{
    struct ifreq request = {.ifr_addr = socket_address(address)};
    TEXT_COPY(request.ifr_name, interface);
    return ioctl(fd, which, &request);
}

static int connect_to_gateway(int fd)
{
    struct rtentry route = {
        .rt_dst = socket_address(INADDR_ANY),
        .rt_genmask = socket_address(INADDR_ANY),
        .rt_gateway = socket_address(NETWORK_GATEWAY),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };
    if (set_address(fd, "eth0", SIOCSIFADDR, NETWORK_GUEST) < 0 ||
        set_address(fd, "eth0", SIOCSIFNETMASK, UINT32_MAX << (32 - NETWORK_PREFIX_BITS)) < 0)
        return -1;
    return ioctl(fd, SIOCADDRT, &route);
}

/* Without a gateway, some engines give no interface. */
static int set_up_ethernet(int fd, bool has_gateway)
{
    if (!has_gateway && !file_exists("/sys/class/net/eth0"))
        return 0;
    /* It has no IPv6, and would go on soliciting routers in every clone. */
    if (file_set("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1") < 0 || bring_up(fd, "eth0") < 0)
        return -1;
    return has_gateway ? connect_to_gateway(fd) : 0;
}

int interfaces_setup(bool has_gateway, struct error *err)
{
    auto_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* glibc resolves IPv4 names, even localhost, only given an address besides 127.0.0.1. */
    if (fd < 0 || bring_up(fd, "lo") < 0 ||
        set_address(fd, "lo:1", SIOCSIFADDR, IPV4(127, 0, 1, 1)) < 0 ||
        set_up_ethernet(fd, has_gateway) < 0)
        return fail_internal(err, "set up the network interfaces: %m");
    return 0;
}
