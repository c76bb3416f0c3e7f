#include "http/tcp.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

#define STREAM_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define KEEPALIVE_SECONDS 90
#define QUIET_SECONDS 5
#define PROBES 5 /* a second apart */
#define ROUND_TRIP_MAX_MS 1000

static int look_up(const char *text, struct addrinfo **ret, struct error *err)
{
    auto_free char *copy = must(strdup(text));
    char *host = copy, *colon = strrchr(copy, ':');
    int64_t port;
    if (!colon || colon == copy || !text_to_int(colon + 1, 0, UINT16_MAX, &port))
        return fail_input(err, "\"%s\" is not HOST:PORT", text);
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') {
        host++;
        colon[-1] = '\0';
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int cause = getaddrinfo(host, colon + 1, &hints, ret);
    return cause == 0 ? 0 : fail_input(err, "cannot resolve %s: %s", host, gai_strerror(cause));
}

static struct tcp_address address_of(const struct addrinfo *found)
{
    struct tcp_address address = {.len = found->ai_addrlen};
    memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
    return address;
}

int tcp_resolve(const char *text, struct tcp_address *ret, struct error *err)
{
    struct addrinfo *found;
    if (look_up(text, &found, err) < 0)
        return -1;
    *ret = address_of(found);
    freeaddrinfo(found);
    return 0;
}

bool tcp_is_loopback(const struct tcp_address *address)
{
    const struct sockaddr_in *v4 = (const void *)&address->storage;
    const struct sockaddr_in6 *v6 = (const void *)&address->storage;
    if (address->storage.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

bool tcp_is_wildcard(const struct tcp_address *address)
{
    const struct sockaddr_in *v4 = (const void *)&address->storage;
    const struct sockaddr_in6 *v6 = (const void *)&address->storage;
    if (address->storage.ss_family == AF_INET)
        return v4->sin_addr.s_addr == htonl(INADDR_ANY);
    return IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr);
}

void tcp_remote_host(int fd, char ret[TCP_ADDRESS_SIZE])
{
    struct tcp_address address = {.len = sizeof address.storage};
    if (getpeername(fd, (void *)&address.storage, &address.len) < 0 ||
        address.storage.ss_family == AF_UNIX ||
        getnameinfo((void *)&address.storage, address.len, ret, TCP_ADDRESS_SIZE, NULL, 0,
                    NI_NUMERICHOST) != 0)
        *ret = '\0';
}

static void format(const struct tcp_address *address, char out[TCP_ADDRESS_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";
    getnameinfo((const void *)&address->storage, address->len, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(out, TCP_ADDRESS_SIZE, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

static void enable(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

int tcp_listen(const struct tcp_address *address, char ret_bound[TCP_ADDRESS_SIZE],
               struct error *err)
{
    struct tcp_address bound = {.len = sizeof bound.storage};
    format(address, ret_bound);
    auto_fd fd = socket(address->storage.ss_family, SOCK_STREAM | STREAM_FLAGS, 0);
    if (fd < 0)
        return fail_internal(err, "listen on %s: %m", ret_bound);
    enable(fd, SOL_SOCKET, SO_REUSEADDR);
    /* Accepted sockets inherit these. */
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    if (bind(fd, (const void *)&address->storage, address->len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (void *)&bound.storage, &bound.len) < 0)
        return fail(err, errno == EADDRINUSE ? 409 : 500, "internal", "listen on %s: %m",
                    ret_bound);
    format(&bound, ret_bound);
    return fd_take(&fd);
}

int tcp_accept(int listener)
{
    return accept4(listener, NULL, NULL, STREAM_FLAGS);
}

static int connect_to(const struct tcp_address *address, int64_t deadline, struct error *err)
{
    auto_fd fd = socket(address->storage.ss_family, SOCK_STREAM | STREAM_FLAGS, 0);
    int cause = 0;
    if (fd < 0 ||
        (connect(fd, (const void *)&address->storage, address->len) < 0 && errno != EINPROGRESS) ||
        io_wait(fd, POLLOUT, deadline) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        cause = errno;
    if (cause != 0) {
        char name[TCP_ADDRESS_SIZE];
        format(address, name);
        return fail_internal(err, "connect to %s: %s", name, strerror(cause));
    }
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd_take(&fd);
}

int tcp_dial(const char *text, int64_t deadline, struct error *err)
{
    struct addrinfo *found;
    if (look_up(text, &found, err) < 0)
        return -1;
    int fd = -1;
    for (const struct addrinfo *it = found; it && fd < 0; it = it->ai_next) {
        struct tcp_address address = address_of(it);
        fd = connect_to(&address, deadline, err);
    }
    freeaddrinfo(found);
    return fd;
}

int tcp_connect_failure(int fd)
{
    int cause = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause == ECONNRESET || cause == EPIPE ? 0 : cause;
}

void tcp_prepare_for_relay(int fd)
{
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    tcp_reset_on_close(fd);
}

void tcp_probe_when_quiet(int fd)
{
    enable(fd, SOL_SOCKET, SO_KEEPALIVE);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){QUIET_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES}, sizeof(int));
}

/* TCP_USER_TIMEOUT would also end a connection whose reader is there, and only takes its time. */
bool tcp_is_unanswered(int fd)
{
    struct tcp_info info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0 ||
        info.tcpi_last_ack_recv < (QUIET_SECONDS + PROBES) * 1000)
        return false;
    bool awaits_data = info.tcpi_unacked > 0 && info.tcpi_last_data_sent > ROUND_TRIP_MAX_MS &&
                       info.tcpi_last_data_sent < info.tcpi_last_ack_recv;
    /* A closed window is probed ever more rarely, and the last probe may be on its way. */
    return awaits_data || info.tcpi_probes > 2;
}

void tcp_reset(int fd)
{
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        shutdown(fd, SHUT_RDWR);
}

void tcp_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

void tcp_close_gently(int *fd)
{
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    fd_drop(fd);
}
