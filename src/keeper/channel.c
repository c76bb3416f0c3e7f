#include "keeper/channel.h"

#include <signal.h>

#include "engine/agent_calls.h"

struct channel *channel_hold(struct channel *channel)
{
    if (channel)
        channel->holders++;
    return channel;
}

void channel_release(struct channel **channel)
{
    if (*channel && --(*channel)->holders == 0)
        (*channel)->sink->free(*channel);
}

static struct channel **find(struct keeper *keeper, uint32_t number)
{
    struct channel **link = &keeper->channels;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    return link;
}

void channel_open(struct keeper *keeper, struct channel *channel, enum agent_message type,
                  struct bytes payload)
{
    /* A busy port can go through all the numbers. */
    do
        channel->number = ++keeper->last_channel;
    while (channel->number == 0 || *find(keeper, channel->number));
    channel->is_connection = type == AGENT_CONNECT;
    channel->window = channel->is_connection ? AGENT_PORT_WINDOW : AGENT_WINDOW;
    channel->next = keeper->channels;
    keeper->channels = channel_hold(channel);
    keeper_send(keeper, type, channel->number, payload);
}

static int count_processes(const struct keeper *keeper)
{
    int count = 0;
    for (const struct channel *it = keeper->channels; it; it = it->next)
        count += !it->is_connection;
    return count;
}

int channel_start(struct keeper *keeper, struct channel *channel, const json_t *request,
                  struct error *err)
{
    /* Each holds a descriptor until the agent reports its end, which it may never do. */
    if (count_processes(keeper) >= AGENT_COMMANDS_MAX) {
        channel->phase = CHANNEL_REFUSED;
        channel->sink->changed(keeper, channel);
        return fail_input(err, "the sandbox already runs %d commands", AGENT_COMMANDS_MAX);
    }
    auto_buf payload = {0};
    agent_encode_run(request, &payload);
    channel->refusal = err;
    channel->stdin_open = json_bool_at(request, "attachStdin");
    channel_open(keeper, channel, AGENT_RUN, buf_bytes(&payload));

    int64_t deadline = deadline_in(AGENT_CALL_MS);
    while (channel->phase == CHANNEL_STARTING &&
           cond_wait_until(&keeper->changed, &keeper->lock, deadline))
        continue;
    channel->refusal = NULL;
    if (channel->phase != CHANNEL_STARTING)
        return channel->phase == CHANNEL_REFUSED ? -1 : 0;
    keeper_send_number(keeper, AGENT_SIGNAL, channel->number, SIGKILL);
    return fail(err, 400, "sandbox_unresponsive", "the sandbox did not start the command");
}

static bool apply_while_starting(struct channel *channel, const struct frame *frame)
{
    if (frame->type != AGENT_DONE && frame->type != AGENT_FAILED)
        return false;
    channel->phase = frame->type == AGENT_DONE ? CHANNEL_RUNNING : CHANNEL_REFUSED;
    if (channel->phase == CHANNEL_REFUSED && channel->refusal)
        agent_failure(frame->payload, channel->refusal);
    return true;
}

static bool apply_while_running(struct channel *channel, const struct frame *frame)
{
    struct bytes payload = frame->payload;
    uint32_t number;
    switch (frame->type) {
    case AGENT_STDIN_TAKEN:
        if (!bytes_take_u32(&payload, &number) ||
            number > channel->stdin_sent - channel->stdin_taken)
            return false;
        channel->stdin_taken += number;
        return true;
    case AGENT_STDIN_BROKEN:
        channel->stdin_broken = true;
        return true;
    case AGENT_STDOUT_CLOSED:
        channel->stdout_closed = true;
        return channel->is_connection;
    case AGENT_EXITED:
        if (!bytes_take_u32(&payload, &number) || number > UINT8_MAX)
            return false;
        channel->phase = CHANNEL_EXITED;
        channel->exit_code = (int)number;
        return true;
    default:
        return false;
    }
}

bool channel_receive(struct keeper *keeper, const struct frame *frame)
{
    struct channel **link = find(keeper, frame->channel);
    struct channel *channel = *link;
    if (!channel)
        return false;
    bool running = channel->phase == CHANNEL_RUNNING;
    if (running && (frame->type == AGENT_STDOUT || frame->type == AGENT_STDERR))
        return channel->sink->output(keeper, channel, frame);
    if (!(running ? apply_while_running : apply_while_starting)(channel, frame))
        return false;

    channel->sink->changed(keeper, channel);
    pthread_cond_broadcast(&keeper->changed);
    if (channel->phase != CHANNEL_RUNNING) {
        *link = channel->next;
        channel_release(&channel);
    }
    return true;
}

void channel_credit(struct keeper *keeper, struct channel *channel, size_t bytes)
{
    channel->uncredited += (uint32_t)bytes;
    if (channel->uncredited >= channel->window / 2 && channel->phase == CHANNEL_RUNNING) {
        keeper_send_number(keeper, AGENT_CREDIT, channel->number, channel->uncredited);
        channel->uncredited = 0;
    }
}

size_t channel_feed(struct keeper *keeper, struct channel *channel, struct bytes data)
{
    int64_t room = channel->window - (channel->stdin_sent - channel->stdin_taken);
    size_t len = channel->stdin_open ? MIN(data.len, (size_t)room) : 0;
    /* In pieces, so that the agent can pass on one while the next is on its way. */
    struct bytes rest = bytes_of(data.at, len), piece;
    while (rest.len > 0 && bytes_take(&rest, MIN(rest.len, AGENT_PAYLOAD_MAX), &piece))
        keeper_send(keeper, AGENT_STDIN, channel->number, piece);
    channel->stdin_sent += (int64_t)len;
    return len;
}

void channel_close_input(struct keeper *keeper, struct channel *channel)
{
    if (channel->stdin_open && channel->phase == CHANNEL_RUNNING)
        keeper_send(keeper, AGENT_STDIN_CLOSE, channel->number, bytes_of(NULL, 0));
    channel->stdin_open = false;
}
