#include "keeper/commands.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/agent_calls.h"
#include "keeper/record.h"

/* Below the 60 s that the most impatient client waits. */
#define STDIN_WAIT_MS 50000
#define SESSION_OUTPUT_FACTOR 4
#define DISK_CHECK_BYTES (4 * MIB)

enum phase {
    STARTING,
    RUNNING,
    REFUSED,
    EXITED
};

struct follower {
    struct follower *next;
    int fd;
};

struct command {
    struct command *next;
    int holders;
    char id[ID_SIZE];
    uint32_t channel;
    enum phase phase;
    struct error *refusal; /* the starter's, while STARTING */
    int64_t began;
    struct record_writer record;
    bool truncated;
    int64_t output_kept;
    uint32_t output_uncredited;
    struct follower *followers;
    bool stdin_open, stdin_broken;
    int64_t stdin_sent, stdin_taken;
};

static struct command *command_hold(struct command *command)
{
    if (command)
        command->holders++;
    return command;
}

/* With the lock held: declare it after HOLD. */
static void command_release(struct command **command)
{
    if (*command && --(*command)->holders == 0)
        free(*command);
}

#define auto_command CLEANUP(command_release) struct command *

static struct command *find(struct keeper *keeper, const json_t *request)
{
    struct command *command = keeper->commands;
    while (command && !text_equal(command->id, json_text_at(request, "id")))
        command = command->next;
    return command_hold(command);
}

static void notify(const struct command *command)
{
    /* A full socket already tells its reader to look. */
    for (const struct follower *it = command->followers; it; it = it->next)
        send(it->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void finish(struct keeper *keeper, struct command *command, enum phase phase)
{
    command->phase = phase;
    fd_drop(&command->record.fd);
    notify(command);
    pthread_cond_broadcast(&keeper->changed);
    struct command **link = &keeper->commands;
    while (*link != command)
        link = &(*link)->next;
    *link = command->next;
    command_release(&command);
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

static void keep_output(struct keeper *keeper, struct command *command, const struct frame *frame)
{
    int64_t size = FRAME_HEADER_SIZE + (int64_t)frame->payload.len;
    enum record_stream stream = frame->type == AGENT_STDOUT ? RECORD_STDOUT : RECORD_STDERR;
    if (command->output_kept + size > keeper->output_limit) {
        truncate_output(command, "the command reached output-limit");
    } else if (keeper->output_kept + size > SESSION_OUTPUT_FACTOR * keeper->output_limit) {
        truncate_output(command, "the session reached four times output-limit");
    } else if (disk_is_low(keeper, size)) {
        truncate_output(command, "the host's disk is down to its reserve");
    } else if (record_append(&command->record, stream, frame->payload) < 0) {
        /* Half a frame may be in the file, so nothing more can follow it. */
        command->truncated = true;
    } else {
        command->output_kept += size;
        keeper->output_kept += size;
    }
    notify(command);
}

static void receive_output(struct keeper *keeper, struct command *command,
                           const struct frame *frame)
{
    if (!command->truncated)
        keep_output(keeper, command, frame);
    command->output_uncredited += (uint32_t)frame->payload.len;
    if (command->output_uncredited >= AGENT_WINDOW / 2) {
        keeper_send_number(keeper, AGENT_CREDIT, command->channel, command->output_uncredited);
        command->output_uncredited = 0;
    }
}

static bool receive_while_running(struct keeper *keeper, struct command *command,
                                  const struct frame *frame)
{
    struct bytes payload = frame->payload;
    uint32_t number;
    switch (frame->type) {
    case AGENT_STDOUT:
    case AGENT_STDERR:
        receive_output(keeper, command, frame);
        return true;
    case AGENT_STDIN_TAKEN:
        if (!bytes_take_u32(&payload, &number) ||
            number > command->stdin_sent - command->stdin_taken)
            return false;
        command->stdin_taken += number;
        pthread_cond_broadcast(&keeper->changed);
        return true;
    case AGENT_STDIN_BROKEN:
        command->stdin_broken = true;
        pthread_cond_broadcast(&keeper->changed);
        return true;
    case AGENT_EXITED:
        if (!bytes_take_u32(&payload, &number) || number > UINT8_MAX)
            return false;
        record_set_status(&command->record,
                          &(struct record_status){true, command->truncated, (int)number,
                                                  monotonic_ms() - command->began});
        finish(keeper, command, EXITED);
        return true;
    default:
        return false;
    }
}

bool commands_receive(struct keeper *keeper, const struct frame *frame)
{
    struct command *command = keeper->commands;
    while (command && command->channel != frame->channel)
        command = command->next;
    if (!command)
        return false;
    if (command->phase == RUNNING)
        return receive_while_running(keeper, command, frame);

    if (frame->type == AGENT_DONE) {
        command->phase = RUNNING;
        pthread_cond_broadcast(&keeper->changed);
    } else if (frame->type == AGENT_FAILED) {
        if (command->refusal)
            agent_failure(frame->payload, command->refusal);
        unlink(command->id);
        finish(keeper, command, REFUSED);
    } else {
        return false;
    }
    return true;
}

/* Answers, then stays a follower until the daemon hangs up. Drops the lock meanwhile. */
static int follow(struct keeper *keeper, struct command *command, struct frame_reader *link,
                  struct error *err)
{
    if (link_send(link, json_object(), err) < 0)
        return -1;
    if (!command || command->phase == EXITED)
        return 0;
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
    auto_buf payload = {0};
    agent_encode_run(request, &payload);

    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    auto_command command = command_hold(NEW(struct command));
    TEXT_COPY(command->id, json_text_at(request, "id"));
    if (record_create(KEEPER_FD_DIR, command->id, json_object_get(request, "description"),
                      &command->record) < 0)
        return fail_internal(err, "create the command's record: %m");
    command->channel = ++keeper->last_channel;
    command->refusal = err;
    command->began = monotonic_ms();
    command->stdin_open = json_bool_at(request, "attachStdin");
    command->next = keeper->commands;
    keeper->commands = command_hold(command);
    keeper_send(keeper, AGENT_RUN, command->channel, buf_bytes(&payload));

    int64_t deadline = deadline_in(AGENT_CALL_MS);
    while (command->phase == STARTING && cond_wait_until(&keeper->changed, &keeper->lock, deadline))
        continue;
    command->refusal = NULL;
    if (command->phase == STARTING) {
        keeper_send_number(keeper, AGENT_SIGNAL, command->channel, SIGKILL);
        return fail(err, 400, "sandbox_unresponsive", "the sandbox did not start the command");
    }
    return command->phase == REFUSED ? -1 : follow(keeper, command, link, err);
}

int commands_follow(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                    struct error *err)
{
    HOLD(&keeper->lock);
    auto_command command = find(keeper, request);
    return follow(keeper, command, link, err);
}

int commands_signal(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                    struct error *err)
{
    HOLD(&keeper->lock);
    auto_command command = find(keeper, request);
    if (command)
        keeper_send_number(keeper, AGENT_SIGNAL, command->channel,
                           (uint32_t)json_int_at(request, "signal"));
    return link_send(link, json_object(), err);
}

static bool takes_input(const struct command *command)
{
    return command->phase == RUNNING && !command->stdin_broken;
}

/* Sends what is new in `data`, as the window allows. Returns whether all of it was taken. */
static bool feed(struct keeper *keeper, struct command *command, int64_t offset, struct bytes data)
{
    int64_t end = offset + (int64_t)data.len, deadline = deadline_in(STDIN_WAIT_MS);
    while (command->stdin_taken < end && takes_input(command)) {
        int64_t room = AGENT_WINDOW - (command->stdin_sent - command->stdin_taken);
        int64_t len = MIN(room, end - command->stdin_sent);
        if (len > 0 && command->stdin_open) {
            keeper_send(keeper, AGENT_STDIN, command->channel,
                        bytes_of(data.at + (command->stdin_sent - offset), (size_t)len));
            command->stdin_sent += len;
        }
        if (!cond_wait_until(&keeper->changed, &keeper->lock, deadline))
            break;
    }
    return command->stdin_taken >= end;
}

static int fail_stdin(const struct command *command, struct error *err)
{
    if (!command || command->phase != RUNNING)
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
    auto_command command = find(keeper, request);
    if (!command || command->phase != RUNNING)
        return fail_stdin(command, err);

    bool closes = json_bool_at(request, "close");
    bool placed = json_object_get(request, "offset");
    int64_t offset = placed ? json_int_at(request, "offset") : command->stdin_sent;
    int64_t end = offset + (int64_t)data.len, taken_before = command->stdin_taken;
    if (offset > command->stdin_sent || (closes && end < command->stdin_sent))
        return fail(err, 409, "command_stdin_offset_mismatch",
                    "stdin is at offset %" PRId64 ", not %" PRId64, command->stdin_sent, offset);
    bool replay = placed && end <= command->stdin_sent;
    if (!replay && (!command->stdin_open || command->stdin_broken))
        return fail_stdin(command, err);

    bool taken = feed(keeper, command, offset, data);
    /* A refusal must mean that nothing was written. */
    if (!taken && !takes_input(command) && command->stdin_taken == taken_before)
        return fail_stdin(command, err);
    if (taken && closes && command->stdin_open && command->phase == RUNNING) {
        command->stdin_open = false;
        keeper_send(keeper, AGENT_STDIN_CLOSE, command->channel, bytes_of(NULL, 0));
    }
    return link_send(link,
                     JSON("{sI sb}", "bytesWritten", (json_int_t)command->stdin_taken, "stalled",
                          !taken && takes_input(command)),
                     err);
}
