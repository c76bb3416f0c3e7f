#include "keeper/ports.h"

#include <endian.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/io.h"
#include "keeper/channel.h"

#define CONNECTIONS_MAX 1024
/* A server with a full backlog drops the handshake, which the guest's kernel then repeats. */
#define CONNECT_MS 70000
/* All input shares one queue with the commands, so each connection's window shrinks in a crowd. */
#define SHARED_WINDOW (4 * MIB)
#define WINDOW_MIN (16 * KIB)

/* Under the keeper's lock. One counts until the agent too has let go of it. */
static int connection_count;

struct connection {
    struct channel channel; /* first */
    int wake_fd;
    struct buf output;
    size_t in_flight; /* of the window */
};

static struct connection *connection_of(struct channel *channel)
{
    return (struct connection *)channel;
}

static void on_change(struct keeper *keeper, struct channel *channel)
{
    eventfd_write(connection_of(channel)->wake_fd, 1);
}

static bool on_output(struct keeper *keeper, struct channel *channel, const struct frame *frame)
{
    struct connection *connection = connection_of(channel);
    if (connection->output.len == 0)
        on_change(keeper, channel);
    buf_add(&connection->output, frame->payload.at, frame->payload.len);
    connection->in_flight += frame->payload.len;
    return connection->in_flight <= AGENT_PORT_WINDOW && !channel->stdout_closed;
}

static void on_free(struct channel *channel)
{
    struct connection *connection = connection_of(channel);
    fd_drop(&connection->wake_fd);
    buf_free(&connection->output);
    free(connection);
    connection_count--;
}

static const struct channel_sink to_link = {on_output, on_change, on_free};

/* Waits without the lock for a change of the channel, or for the link. Returns the link's events.
 */
static short await(struct keeper *keeper, const struct connection *connection, struct pollfd link,
                   int64_t deadline)
{
    struct pollfd fds[] = {link, {connection->wake_fd, POLLIN, 0}};
    pthread_mutex_unlock(&keeper->lock);
    poll(fds, ARRAY_LEN(fds), deadline_timeout(deadline));
    if (fds[1].revents)
        eventfd_read(connection->wake_fd, &(eventfd_t){0});
    pthread_mutex_lock(&keeper->lock);
    return fds[0].revents;
}

static int establish(struct keeper *keeper, struct connection *connection, int link_fd, int port,
                     struct error *err)
{
    struct channel *channel = &connection->channel;
    struct error refusal = {0};
    uint32_t encoded = htobe32((uint32_t)port);
    channel->refusal = &refusal;
    channel->stdin_open = true;
    channel_open(keeper, channel, AGENT_CONNECT, bytes_of(&encoded, sizeof encoded));
    int64_t deadline = deadline_in(CONNECT_MS);
    while (channel->phase == CHANNEL_STARTING && monotonic_ms() < deadline &&
           !await(keeper, connection, (struct pollfd){.fd = link_fd}, deadline))
        continue;
    channel->refusal = NULL;
    if (channel->phase == CHANNEL_STARTING)
        return fail(err, 504, "port_timeout", "port %d of the sandbox did not accept in time",
                    port);
    if (channel->phase == CHANNEL_REFUSED)
        return fail(err, 502, "port_not_listening",
                    "nothing is listening on port %d of the sandbox: %.100s", port,
                    refusal.message);
    return 0;
}

/* How much the link may be read for. What the server no longer takes is read and dropped. */
static size_t input_room(const struct channel *channel)
{
    int64_t window = MIN(MAX(SHARED_WINDOW / connection_count, WINDOW_MIN), AGENT_PORT_WINDOW);
    if (channel_takes_input(channel))
        window -= channel->stdin_sent - channel->stdin_taken;
    return channel->stdin_open ? (size_t)MAX(window, 0) : 0;
}

static bool forward_input(struct keeper *keeper, struct channel *channel, int link_fd, size_t room)
{
    auto_buf input = {0};
    ssize_t n = io_read_some(link_fd, &input, room, 0);
    if (n == 0)
        channel_close_input(keeper, channel);
    if (n > 0 && channel_takes_input(channel))
        keeper->port_ingress += (int64_t)channel_feed(keeper, channel, buf_bytes(&input));
    return n >= 0 || errno == ETIMEDOUT;
}

static bool forward_output(struct keeper *keeper, struct connection *connection, int link_fd)
{
    struct channel *channel = &connection->channel;
    struct buf *output = &connection->output;
    ssize_t n = output->len ? send(link_fd, output->data, output->len, MSG_NOSIGNAL) : 0;
    if (n <= 0)
        return n == 0 || errno == EAGAIN;
    buf_consume(output, (size_t)n);
    keeper->port_egress += n;
    connection->in_flight -= (size_t)n;
    channel_credit(keeper, channel, (size_t)n);
    return true;
}

/* Returns true if both directions came to their ends, and the agent will finish by itself. */
static bool relay(struct keeper *keeper, struct connection *connection, int link_fd)
{
    struct channel *channel = &connection->channel;
    for (bool output_ended = false;;) {
        if (!forward_output(keeper, connection, link_fd))
            return false;
        bool drained = connection->output.len == 0;
        if (drained && channel->stdout_closed && !output_ended)
            output_ended = shutdown(link_fd, SHUT_WR) == 0;
        if (output_ended && !channel->stdin_open)
            return true;
        if (drained && channel->phase == CHANNEL_EXITED)
            return false;

        /* After the daemon has closed, the link is always ready, and may still hold its input. */
        size_t room = input_room(channel);
        struct pollfd link = {output_ended && room == 0 ? -1 : link_fd,
                              (short)((room ? POLLIN : 0) | (drained ? 0 : POLLOUT)), 0};
        short events = await(keeper, connection, link, NO_DEADLINE);
        if (((events & (POLLHUP | POLLERR)) && !output_ended) ||
            ((events & POLLIN) && !forward_input(keeper, channel, link_fd, room)))
            return false;
    }
}

int ports_connect(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                  struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    if (connection_count >= CONNECTIONS_MAX)
        return fail(err, 503, "too_many_connections",
                    "the sandbox's ports have %d connections already", CONNECTIONS_MAX);
    struct connection *connection = NEW(struct connection);
    connection_count++;
    connection->channel.sink = &to_link;
    connection->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    auto_channel channel = channel_hold(&connection->channel);
    if (connection->wake_fd < 0)
        return fail_internal(err, "create an eventfd: %m");

    int port = (int)json_int_at(request, "port");
    bool answered = establish(keeper, connection, link->fd, port, err) == 0 &&
                    link_send(link, json_object(), err) == 0;
    frame_reader_free(link);
    bool finished = answered && relay(keeper, connection, link->fd);
    if (!finished && (channel->phase == CHANNEL_STARTING || channel->phase == CHANNEL_RUNNING))
        keeper_send_number(keeper, AGENT_HANG_UP, channel->number,
                           json_bool_at(request, "resets") ? AGENT_CONNECTION_RESET
                                                           : AGENT_CONNECTION_CLOSED);
    return answered ? 0 : -1;
}
