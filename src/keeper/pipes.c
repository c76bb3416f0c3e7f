#include "keeper/pipes.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "keeper/channel.h"

struct pipe {
    struct channel channel; /* first */
    int wake_fd;
    /* Not as frames, since those of single bytes would take nine times the window. */
    struct buf stdout_data, stderr_data;
    size_t in_flight; /* of the window */
    bool abandoned;
};

static struct pipe *pipe_of(struct channel *channel)
{
    return (struct pipe *)channel;
}

static void on_change(struct keeper *keeper, struct channel *channel)
{
    eventfd_write(pipe_of(channel)->wake_fd, 1);
}

static bool on_output(struct keeper *keeper, struct channel *channel, const struct frame *frame)
{
    struct pipe *pipe = pipe_of(channel);
    if (pipe->abandoned)
        return true;
    struct buf *data = frame->type == AGENT_STDOUT ? &pipe->stdout_data : &pipe->stderr_data;
    if (data->len == 0)
        on_change(keeper, channel);
    buf_add(data, frame->payload.at, frame->payload.len);
    pipe->in_flight += frame->payload.len;
    return pipe->in_flight <= AGENT_WINDOW;
}

static void drop_output(struct pipe *pipe)
{
    buf_free(&pipe->stdout_data);
    buf_free(&pipe->stderr_data);
}

static void on_free(struct channel *channel)
{
    struct pipe *pipe = pipe_of(channel);
    fd_drop(&pipe->wake_fd);
    drop_output(pipe);
    free(pipe);
}

static const struct channel_sink to_connection = {on_output, on_change, on_free};

/* What the connection's thread has in hand, and uses without the lock. */
struct relay {
    struct frame_reader *link;
    struct bytes input; /* lies in the link's buffer */
    struct buf output;
    size_t written, output_bytes;
};

/* Passes on what the daemon sent, until the window is full. Returns false if it is malformed. */
static bool forward_input(struct keeper *keeper, struct channel *channel, struct relay *relay)
{
    for (struct frame frame;;) {
        struct bytes passed;
        bool wanted = channel_takes_input(channel) && channel->stdin_open;
        bytes_take(&relay->input,
                   wanted ? channel_feed(keeper, channel, relay->input) : relay->input.len,
                   &passed);
        int found = relay->input.len > 0 ? 0 : frame_next(relay->link, &frame);
        if (found <= 0)
            return found == 0;
        if (frame.type == LINK_DATA) {
            relay->input = frame.payload;
            continue;
        }
        auto_json *message = json_parse_object(frame.payload);
        if (json_bool_at(message, "close"))
            channel_close_input(keeper, channel);
        if (json_int_at(message, "size"))
            keeper_send_number(keeper, AGENT_RESIZE, channel->number,
                               (uint32_t)json_int_at(message, "size"));
    }
}

static void add_frames(struct relay *relay, enum link_frame type, struct buf *data)
{
    struct bytes rest = buf_bytes(data), piece;
    while (rest.len > 0 && bytes_take(&rest, MIN(rest.len, AGENT_PAYLOAD_MAX), &piece))
        frame_append(&relay->output, (uint8_t)type, 0, piece);
    relay->output_bytes += data->len;
    buf_clear(data);
}

/* Once the last batch is out, credits it and takes the next. */
static void take_output(struct keeper *keeper, struct pipe *pipe, struct relay *relay)
{
    if (relay->written < relay->output.len)
        return;
    pipe->in_flight -= relay->output_bytes;
    channel_credit(keeper, &pipe->channel, relay->output_bytes);
    buf_clear(&relay->output);
    relay->written = relay->output_bytes = 0;
    add_frames(relay, LINK_DATA, &pipe->stdout_data);
    add_frames(relay, LINK_STDERR, &pipe->stderr_data);
}

/* Waits, and moves bytes over the link. Returns false once the daemon is gone. */
static bool exchange(int wake_fd, struct relay *relay)
{
    size_t unwritten = relay->output.len - relay->written;
    short events = (short)((relay->input.len ? POLLRDHUP : POLLIN) | (unwritten ? POLLOUT : 0));
    struct pollfd fds[] = {{relay->link->fd, events, 0}, {wake_fd, POLLIN, 0}};
    poll(fds, ARRAY_LEN(fds), -1);
    if (fds[1].revents)
        eventfd_read(wake_fd, &(eventfd_t){0});
    if (fds[0].revents & (POLLRDHUP | POLLHUP | POLLERR))
        return false;
    if (fds[0].revents & POLLOUT) {
        ssize_t n = write(relay->link->fd, relay->output.data + relay->written, unwritten);
        relay->written += (size_t)MAX(n, 0);
    }
    return !(fds[0].revents & POLLIN) || frame_fill(relay->link, 0) > 0;
}

/* Returns true once the process has exited and all its output is out. */
static bool run_relay(struct keeper *keeper, struct pipe *pipe, struct frame_reader *link)
{
    struct relay relay = {.link = link};
    bool connected = true;
    while (connected && (connected = forward_input(keeper, &pipe->channel, &relay))) {
        take_output(keeper, pipe, &relay);
        if (relay.output.len == 0 && pipe->channel.phase == CHANNEL_EXITED)
            break;
        pthread_mutex_unlock(&keeper->lock);
        connected = exchange(pipe->wake_fd, &relay);
        pthread_mutex_lock(&keeper->lock);
    }
    buf_free(&relay.output);
    return connected;
}

/* Returns the exit code. */
static int run(struct keeper *keeper, struct frame_reader *link, const json_t *request,
               struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    struct pipe *pipe = NEW(struct pipe);
    pipe->channel.sink = &to_connection;
    pipe->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    auto_channel channel = channel_hold(&pipe->channel);
    if (pipe->wake_fd < 0)
        return fail_internal(err, "create an eventfd: %m");

    bool started = channel_start(keeper, channel, request, err) == 0 &&
                   link_send(link, json_object(), err) == 0;
    if (started && run_relay(keeper, pipe, link))
        return channel->exit_code;
    pipe->abandoned = true;
    drop_output(pipe);
    /* One that was refused here has no number, and 0 is that of the whole guest. */
    if (channel->phase != CHANNEL_REFUSED)
        keeper_send(keeper, AGENT_HANG_UP, channel->number, bytes_of(NULL, 0));
    return started ? link_fail_stopped(err) : -1;
}

static void count_open(struct keeper *keeper, int change)
{
    HOLD(&keeper->lock);
    keeper->open_pipes += change;
    pthread_cond_broadcast(&keeper->changed);
}

int pipes_open(struct keeper *keeper, struct frame_reader *link, const json_t *request,
               struct error *err)
{
    count_open(keeper, 1);
    int result = run(keeper, link, request, err);
    if (result >= 0) {
        /* The link may be full, and its reader slow. */
        io_wait(link->fd, POLLOUT, NO_DEADLINE);
        result = link_send(link, JSON("{si}", "exitCode", result), err);
    }
    count_open(keeper, -1);
    return result;
}
