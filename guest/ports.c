#include "ports.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "link.h"

#define BUCKETS 256
/* So many are served before commands get their turn. */
#define BATCH 16

/* Where a server may listen, in the order that they are tried. */
enum place {
    LOOPBACK_V4,
    LOOPBACK_V6,
    HOST_NAME, /* what /etc/hosts gives for it */
    INTERFACE,
    PLACES
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Its events are edges, so it reads and writes until it would block, or has no reason to. */
struct connection {
    struct connection *next;
    uint32_t channel;
    int fd;
    uint16_t port;
    enum place next_place;
    bool connected;
    size_t credit;
    struct buf input;
    bool input_ends, input_closed, output_closed;
    bool broken; /* a write has failed; what the server sent before is still passed on */
};

static struct connection *connections[BUCKETS];
static int epoll_fd = -1;

static struct connection **find(uint32_t channel)
{
    struct connection **link = &connections[channel % BUCKETS];
    while (*link && (*link)->channel != channel)
        link = &(*link)->next;
    return link;
}

static void close_socket(struct connection *connection)
{
    /* A launcher may hold a copy for a moment, which would keep it watched. */
    if (connection->fd >= 0)
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
    fd_drop(&connection->fd);
}

static void forget(struct connection *connection)
{
    *find(connection->channel) = connection->next;
    close_socket(connection);
    buf_free(&connection->input);
    free(connection);
}

static void refuse(struct connection *connection, int cause)
{
    link_send_failure(connection->channel, strerror(cause));
    forget(connection);
}

static void end(struct connection *connection, enum agent_connection_end how)
{
    link_send_number(AGENT_EXITED, connection->channel, how);
    forget(connection);
}

static bool find_address(int fd, enum place place, uint16_t port, union address *ret)
{
    struct ifreq interface = {.ifr_name = "eth0"};
    if (place == LOOPBACK_V6) {
        ret->v6 = (struct sockaddr_in6){
            .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        return true;
    }
    if (place != INTERFACE)
        ret->v4.sin_addr.s_addr = htonl(place == HOST_NAME ? 0x7f000101 : INADDR_LOOPBACK);
    else if (ioctl(fd, SIOCGIFADDR, &interface) == 0)
        ret->any = interface.ifr_addr;
    else
        return false;
    ret->v4.sin_family = AF_INET;
    ret->v4.sin_port = htons(port);
    return true;
}

static void try_next_place(struct connection *connection)
{
    int cause = ECONNREFUSED;
    while (connection->next_place < PLACES) {
        enum place place = connection->next_place++;
        close_socket(connection);
        int fd = connection->fd = socket(place == LOOPBACK_V6 ? AF_INET6 : AF_INET,
                                         SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0 && errno != EAFNOSUPPORT)
            cause = errno;
        union address address = {0};
        struct epoll_event wanted = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = connection}};
        if (fd >= 0 && find_address(fd, place, connection->port, &address) &&
            (connect(fd, &address.any, sizeof address) == 0 || errno == EINPROGRESS) &&
            epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wanted) == 0)
            return;
    }
    refuse(connection, cause);
}

static void start(const struct frame *frame)
{
    struct bytes payload = frame->payload;
    uint32_t port = 0;
    bytes_take_u32(&payload, &port);
    struct connection *connection = *find(frame->channel) = NEW(struct connection);
    *connection = (struct connection){
        .channel = frame->channel, .fd = -1, .port = (uint16_t)port, .credit = AGENT_PORT_WINDOW};
    if (epoll_fd < 0 && (epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
        refuse(connection, errno);
    else
        try_next_place(connection);
}

/* If nothing listens, the kernel may pick that very port for our end, which then meets itself. */
static bool reached_server(const struct connection *connection)
{
    union address ours = {0}, theirs = {0};
    return getpeername(connection->fd, &theirs.any, &(socklen_t){sizeof theirs}) == 0 &&
           getsockname(connection->fd, &ours.any, &(socklen_t){sizeof ours}) == 0 &&
           ours.v4.sin_port != theirs.v4.sin_port;
}

static void feed_input(struct connection *connection)
{
    struct buf *input = &connection->input;
    ssize_t n = input->len > 0 ? write(connection->fd, input->data, input->len) : 0;
    if (n > 0) {
        buf_consume(input, (size_t)n);
        link_send_number(AGENT_STDIN_TAKEN, connection->channel, (uint32_t)n);
    } else if (n < 0 && errno != EAGAIN) {
        connection->broken = connection->input_closed = true;
        buf_free(input);
        link_send(AGENT_STDIN_BROKEN, connection->channel, bytes_of(NULL, 0));
    }
    if (connection->input_ends && !connection->input_closed && input->len == 0) {
        shutdown(connection->fd, SHUT_WR);
        connection->input_closed = true;
    }
}

/* Returns false if the server has reset it. */
static bool forward_output(struct connection *connection)
{
    static char chunk[AGENT_PAYLOAD_MAX];
    while (!connection->output_closed && connection->credit > 0) {
        ssize_t n = read(connection->fd, chunk, MIN(sizeof chunk, connection->credit));
        if (n < 0)
            return errno == EAGAIN;
        /* The write has taken the error that this read would have had. */
        if (n == 0 && connection->broken)
            return false;
        link_send(n > 0 ? AGENT_STDOUT : AGENT_STDOUT_CLOSED, connection->channel,
                  bytes_of(chunk, (size_t)n));
        connection->credit -= (size_t)n;
        connection->output_closed = n == 0;
    }
    return true;
}

static void advance(struct connection *connection, bool may_read)
{
    feed_input(connection);
    if (may_read && !forward_output(connection))
        end(connection, AGENT_CONNECTION_RESET);
    else if (connection->input_closed && connection->output_closed)
        end(connection, connection->broken ? AGENT_CONNECTION_RESET : AGENT_CONNECTION_CLOSED);
}

static void hang_up(struct connection *connection, uint32_t how)
{
    if (how == AGENT_CONNECTION_RESET)
        setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    if (connection->connected)
        end(connection, AGENT_CONNECTION_RESET);
    else
        refuse(connection, ECANCELED);
}

bool ports_receive(const struct frame *frame)
{
    struct connection *connection = *find(frame->channel);
    if (!connection && frame->type == AGENT_CONNECT)
        start(frame);
    if (!connection)
        return frame->type == AGENT_CONNECT;

    struct bytes payload = frame->payload;
    uint32_t number;
    if (frame->type == AGENT_HANG_UP && bytes_take_u32(&payload, &number)) {
        hang_up(connection, number);
    } else if (frame->type == AGENT_CREDIT && bytes_take_u32(&payload, &number)) {
        connection->credit += number;
        advance(connection, true);
    } else if (!connection->input_closed) {
        buf_add(&connection->input, payload.at, payload.len);
        connection->input_ends = frame->type == AGENT_STDIN_CLOSE;
        advance(connection, false);
    }
    return true;
}

int ports_fd(void)
{
    return epoll_fd;
}

void ports_serve(void)
{
    struct epoll_event events[BATCH];
    int count = epoll_wait(epoll_fd, events, BATCH, 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        if (!connection->connected && !reached_server(connection)) {
            try_next_place(connection);
            continue;
        }
        if (!connection->connected) {
            connection->connected = true;
            setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            link_send(AGENT_DONE, connection->channel, bytes_of(NULL, 0));
        }
        advance(connection, events[i].events & ~(uint32_t)EPOLLOUT);
    }
}
