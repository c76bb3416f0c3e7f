#include "egress/dial.h"

#include <netinet/in.h>
#include <poll.h>

#include "base/file.h"
#include "base/io.h"
#include "egress/lookup.h"
#include "http/tcp.h"

/* Before the next of a name's addresses gets its turn. The last has as long as the gateway waits.
 */
#define ATTEMPT_MS 2000
#define PROXY_MS 30000

static int leave_from(const struct network *network, int fd)
{
    struct sockaddr_storage source;
    if (*network->interface && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, network->interface,
                                          (socklen_t)strlen(network->interface)) < 0)
        return -1;
    if (!address_is_set(network->source_address))
        return 0;
    setsockopt(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    socklen_t len = address_to_socket(network->source_address, 0, &source);
    return bind(fd, (struct sockaddr *)&source, len);
}

static int fail_connect(struct reply *reply, int cause)
{
    reply_refuse(reply, cause == ECONNREFUSED ? REPLY_FAILED : REPLY_UNREACHABLE, "%s",
                 strerror(cause));
    return -1;
}

/* With a deadline of 0 it does not wait. Without a `network`, the host chooses the way out. */
static int connect_to(const struct network *network, int type, struct address address,
                      uint16_t port, int64_t deadline, struct reply *reply)
{
    struct sockaddr_storage target;
    socklen_t len = address_to_socket(address, port, &target);
    auto_fd fd = socket(target.ss_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail_connect(reply, errno);
    if (network && leave_from(network, fd) < 0) {
        reply_refuse(reply, REPLY_UNREACHABLE, "leave by the private network: %m");
        return -1;
    }
    if (type == SOCK_STREAM)
        tcp_prepare_for_relay(fd);
    if ((connect(fd, (struct sockaddr *)&target, len) < 0 && errno != EINPROGRESS) ||
        (deadline && io_wait(fd, POLLOUT, deadline) < 0))
        return fail_connect(reply, errno);
    int cause = deadline ? tcp_connect_failure(fd) : 0;
    return cause ? fail_connect(reply, cause) : fd_take(&fd);
}

/* The operator named the proxy, so its address is not judged. It may be on any of the networks. */
static int connect_to_proxy(const struct network *network, int64_t deadline, struct reply *reply)
{
    const struct url *url = &network->proxy.url;
    struct lookup found = lookup_recent(network, url->host);
    lookup_explain(&found, reply);
    int fd = -1;
    for (size_t i = 0; i < found.count && fd < 0; i++) {
        bool is_private = ranges_find(&network->private_ranges, found.addresses[i]);
        fd = connect_to(is_private ? network : NULL, SOCK_STREAM, found.addresses[i], url->port,
                        i + 1 < found.count ? deadline_in(ATTEMPT_MS) : deadline, reply);
    }
    if (fd < 0)
        reply_refuse(reply, REPLY_FAILED, "%s", PATH("the upstream proxy: %s", reply->data));
    return fd;
}

static int tunnel(const struct network *network, int type, const char *host, uint16_t port,
                  struct reply *reply)
{
    if (type != SOCK_STREAM) {
        reply_refuse(reply, REPLY_DENIED, "UDP cannot pass the upstream proxy");
        return -1;
    }
    int64_t deadline = deadline_in(PROXY_MS);
    auto_fd fd = connect_to_proxy(network, deadline, reply);
    struct error err;
    const char *target = PATH(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
    if (fd >= 0 && proxy_tunnel(&network->proxy, fd, target, deadline, &err) < 0) {
        reply_refuse(reply, REPLY_FAILED, "%s", err.message);
        return -1;
    }
    return fd_take(&fd);
}

static bool is_excepted(const struct network *network, const char *name, struct address address)
{
    if (!name || proxy_serves_name(&network->proxy, name))
        return false;
    struct lookup found = lookup_recent(network, name);
    for (size_t i = 0; i < found.count; i++)
        if (memcmp(&found.addresses[i], &address, sizeof address) == 0)
            return true;
    return false;
}

int dial_address(const struct network *network, int type, struct address address, const char *name,
                 uint16_t port, struct reply *reply)
{
    if (!network_reaches(network, address, port, reply))
        return -1;
    return network_proxies(network, address) && !is_excepted(network, name, address)
               ? tunnel(network, type, ADDRESS_TEXT(address), port, reply)
               : connect_to(network, type, address, port, 0, reply);
}

/* The proxy will choose among the name's addresses, so each of them must be allowed. */
static int tunnel_by_name(const struct network *network, int type, const char *name, uint16_t port,
                          const struct lookup *found, struct reply *reply)
{
    for (size_t i = 0; i < found->count; i++)
        if (!network_reaches(network, found->addresses[i], port, reply))
            return -1;
    reply->dialled = found->count > 0 ? found->addresses[0] : (struct address){0};
    return tunnel(network, type, name, port, reply);
}

int dial_name(const struct network *network, int type, const char *name, uint16_t port,
              struct reply *reply)
{
    struct lookup found = lookup_recent(network, name), allowed = {0};
    if (lookup_is_proxied(network, name, &found))
        return tunnel_by_name(network, type, name, port, &found, reply);
    if (found.count == 0)
        lookup_explain(&found, reply);
    for (size_t i = 0; i < found.count; i++)
        if (network_reaches(network, found.addresses[i], port, reply))
            allowed.addresses[allowed.count++] = found.addresses[i];

    int fd = -1;
    for (size_t i = 0; i < allowed.count && fd < 0; i++) {
        *reply->rule = '\0';
        reply->dialled = allowed.addresses[i];
        fd = connect_to(network, type, reply->dialled, port,
                        i + 1 < allowed.count ? deadline_in(ATTEMPT_MS) : 0, reply);
    }
    return fd;
}
