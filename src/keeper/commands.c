#include "keeper/commands.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "keeper/channel.h"
#include "keeper/record.h"

/* Below the 60 s that the most impatient client waits. */
#define STDIN_WAIT_MS 50000
#define SESSION_OUTPUT_FACTOR 4
#define DISK_CHECK_BYTES (4 * MIB)

struct follower {
    struct follower *next;
    int fd;
};

struct command {
    struct channel channel; /* first */
    char id[ID_SIZE];
    int64_t began;
    struct record_writer record;
    bool truncated;
    int64_t output_kept;
    struct follower *followers;
};

static struct command *command_of(struct channel *channel)
{
    return (struct command *)channel;
}

static void notify(const struct command *command)
{
    /* A full socket already tells its reader to look. */
    for (const struct follower *it = command->followers; it; it = it->next)
        send(it->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void truncate_output(struct command *command, const char *why)
{
    command->truncated = true;
    record_append(&command->record, RECORD_STDERR,
                  bytes_of_text(PATH("\n[sandlot: further output is dropped: %s]\n", why)));
    record_set_status(&command->record, &(struct record_status){.truncated = true});
}

static bool disk_is_low(const struct keeper *keeper, int64_t adding)
{
    struct disk_space space;
    return (keeper->output_kept + adding) / DISK_CHECK_BYTES >
               keeper->output_kept / DISK_CHECK_BYTES &&
           dir_space(".", &space) == 0 && space.available < keeper->disk_reserve;
}

static bool on_output(struct keeper *keeper, struct channel *channel, const struct frame *frame)
{
    struct command *command = command_of(channel);
    channel_credit(keeper, channel, frame->payload.len);
    if (command->truncated)
        return true;

    int64_t size = FRAME_HEADER_SIZE + (int64_t)frame->payload.len;
    enum record_stream stream = frame->type == AGENT_STDOUT ? RECORD_STDOUT : RECORD_STDERR;
    /* The SDKs' file calls parse short output, and would take its loss for an empty result. */
    bool is_short = command->output_kept + size <= MIN(MIB, keeper->output_limit / 8);
    if (command->output_kept + size > keeper->output_limit) {
        truncate_output(command, "the command reached output-limit");
    } else if (!is_short &&
               keeper->output_kept + size > SESSION_OUTPUT_FACTOR * keeper->output_limit) {
        truncate_output(command, "the session reached four times output-limit");
    } else if (!is_short && disk_is_low(keeper, size)) {
        truncate_output(command, "the host's disk is down to its reserve");
    } else if (record_append(&command->record, stream, frame->payload) < 0) {
        /* Half a frame may be in the file, so nothing more can follow it. */
        command->truncated = true;
    } else {
        command->output_kept += size;
        keeper->output_kept += size;
    }
    notify(command);
    return true;
}

static void on_change(struct keeper *keeper, struct channel *channel)
{
    struct command *command = command_of(channel);
    if (channel->phase == CHANNEL_REFUSED)
        unlink(command->id);
    if (channel->phase != CHANNEL_EXITED)
        return;
    record_set_status(&command->record,
                      &(struct record_status){true, command->truncated, channel->exit_code,
                                              monotonic_ms() - command->began});
    notify(command);
}

static void on_free(struct channel *channel)
{
    fd_drop(&command_of(channel)->record.fd);
    free(channel);
}

static const struct channel_sink to_record = {on_output, on_change, on_free};

static struct channel *find(struct keeper *keeper, const json_t *request)
{
    struct channel *it = keeper->channels;
    while (it &&
           !(it->sink == &to_record && text_equal(command_of(it)->id, json_text_at(request, "id"))))
        it = it->next;
    return channel_hold(it);
}

/* Answers, then stays a follower until the daemon hangs up. Drops the lock meanwhile. */
static int follow(struct keeper *keeper, struct channel *channel, struct frame_reader *link,
                  struct error *err)
{
    if (link_send(link, json_object(), err) < 0)
        return -1;
    if (!channel || channel->phase == CHANNEL_EXITED)
        return 0;
    struct command *command = command_of(channel);
    struct follower follower = {command->followers, link->fd};
    command->followers = &follower;
    pthread_mutex_unlock(&keeper->lock);
    io_wait(link->fd, POLLIN, NO_DEADLINE);
    pthread_mutex_lock(&keeper->lock);

    struct follower **it = &command->followers;
    while (*it != &follower)
        it = &(*it)->next;
    *it = follower.next;
    return 0;
}

int commands_run(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                 struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    struct command *command = NEW(struct command);
    *command =
        (struct command){.channel.sink = &to_record, .began = monotonic_ms(), .record.fd = -1};
    auto_channel channel = channel_hold(&command->channel);
    TEXT_COPY(command->id, json_text_at(request, "id"));
    if (record_create(KEEPER_FD_DIR, command->id, json_object_get(request, "description"),
                      &command->record) < 0)
        return fail_internal(err, "create the command's record: %m");
    return channel_start(keeper, channel, request, err) < 0 ? -1
                                                            : follow(keeper, channel, link, err);
}

int commands_follow(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                    struct error *err)
{
    HOLD(&keeper->lock);
    auto_channel channel = find(keeper, request);
    return follow(keeper, channel, link, err);
}

int commands_signal(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                    struct error *err)
{
    HOLD(&keeper->lock);
    auto_channel channel = find(keeper, request);
    if (channel)
        keeper_send_number(keeper, AGENT_SIGNAL, channel->number,
                           (uint32_t)json_int_at(request, "signal"));
    return link_send(link, json_object(), err);
}

/* Sends what is new in `data`, as the window allows. Returns whether all of it was taken. */
static bool feed(struct keeper *keeper, struct channel *channel, int64_t offset, struct bytes data)
{
    int64_t end = offset + (int64_t)data.len, deadline = deadline_in(STDIN_WAIT_MS);
    while (channel->stdin_taken < end && channel_takes_input(channel)) {
        struct bytes unsent = data, sent;
        if (bytes_take(&unsent, (size_t)(channel->stdin_sent - offset), &sent))
            channel_feed(keeper, channel, unsent);
        if (!cond_wait_until(&keeper->changed, &keeper->lock, deadline))
            break;
    }
    return channel->stdin_taken >= end;
}

static int fail_stdin(const struct channel *channel, struct error *err)
{
    if (!channel || channel->phase != CHANNEL_RUNNING)
        return fail(err, 404, "command_not_found_or_exited", "the command has exited");
    return fail(err, 400, "command_stdin_unavailable",
                "the command's stdin is not attached, is closed, or has no reader");
}

int commands_stdin(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                   struct error *err)
{
    struct bytes data;
    if (link_receive_data(link, &data, deadline_in(STDIN_WAIT_MS), err) < 0)
        return -1;
    HOLD(&keeper->lock);
    auto_channel channel = find(keeper, request);
    if (!channel || channel->phase != CHANNEL_RUNNING)
        return fail_stdin(channel, err);

    bool closes = json_bool_at(request, "close");
    bool placed = json_object_get(request, "offset");
    int64_t offset = placed ? json_int_at(request, "offset") : channel->stdin_sent;
    int64_t end = offset + (int64_t)data.len, taken_before = channel->stdin_taken;
    if (offset > channel->stdin_sent || (closes && end < channel->stdin_sent))
        return fail(err, 409, "command_stdin_offset_mismatch",
                    "stdin is at offset %" PRId64 ", not %" PRId64, channel->stdin_sent, offset);
    bool replay = placed && end <= channel->stdin_sent;
    if (!replay && (!channel->stdin_open || channel->stdin_broken))
        return fail_stdin(channel, err);

    bool taken = feed(keeper, channel, offset, data);
    /* A refusal must mean that nothing was written. */
    if (!taken && !channel_takes_input(channel) && channel->stdin_taken == taken_before)
        return fail_stdin(channel, err);
    if (taken && closes)
        channel_close_input(keeper, channel);
    return link_send(link,
                     JSON("{sI sb}", "bytesWritten", (json_int_t)channel->stdin_taken, "stalled",
                          !taken && channel_takes_input(channel)),
                     err);
}
