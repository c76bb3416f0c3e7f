#include "commands.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "container.h"
#include "launcher.h"
#include "link.h"
#include "terminal.h"

enum phase {
    STARTING, /* the launcher has not yet run the program */
    RUNNING,
    REPORTED, /* the keeper has the outcome; children may still hold the pipes */
};

#define TREE_WAIT_MS 2000
#define TREE_POLL_MS 5
/* Longer than a client takes to send its next command at once. */
#define LULL_MS 4

enum {
    CONTROL,
    STDIN,
    STDOUT,
    STDERR,
    SLOTS
};

struct command {
    struct command *next;
    uint32_t channel;
    enum phase phase;
    struct launcher process;
    int64_t deadline;
    size_t credit;
    struct buf input;
    bool input_ends;
    bool terminal;
    bool doomed; /* it was told to end, so no part of its tree may outlive it */
    int64_t exited_at;
    bool exited;
    uint32_t exit_code;
    size_t owed[2]; /* what stdout and stderr held at the exit, and is not yet sent */
    int poll_index[SLOTS];
};

static struct command *commands;
static size_t command_count;
static struct launcher spare;
/* Made in a lull, so that the next spare need not be made while a command competes for the CPU. */
static struct launcher reserve;
static int64_t last_exit_at;
static int64_t reserve_due = NO_DEADLINE;

static int *output_fd(struct command *command, int stream)
{
    return stream == 0 ? &command->process.stdout_fd : &command->process.stderr_fd;
}

static void start(const struct frame *frame)
{
    const struct agent_run *run = NULL;
    struct error err;
    if (command_count == AGENT_COMMANDS_MAX)
        error_set(&err, 400, "", "the sandbox already runs %d commands", AGENT_COMMANDS_MAX);
    else if (!spare.pid && launcher_start(&spare) < 0)
        error_set(&err, 400, "", "the sandbox cannot start another process: %m");
    else if (!(run = launcher_run(&spare, frame->payload)))
        error_set(&err, 400, "", "cannot start the command: %m");
    if (!run) {
        link_send_failure(frame->channel, err.message);
        return;
    }

    struct command *command = NEW(struct command);
    *command = (struct command){
        .next = commands,
        .channel = frame->channel,
        .process = spare,
        .deadline = run->timeout_ms ? deadline_in(run->timeout_ms) : NO_DEADLINE,
        .credit = AGENT_WINDOW,
        .terminal = run->terminal_size != 0,
    };
    commands = command;
    command_count++;
    spare = reserve;
    reserve.pid = 0;
    if (!run->attach_stdin)
        fd_drop(&command->process.stdin_fd);
}

static void report_start(struct command *command)
{
    auto_buf failure = {0};
    bool runs = launcher_outcome(&command->process, &failure);
    command->phase = runs ? RUNNING : REPORTED;
    link_send(runs ? AGENT_DONE : AGENT_FAILED, command->channel, buf_bytes(&failure));
}

static void feed_input(struct command *command)
{
    struct buf *input = &command->input;
    ssize_t n = input->len > 0 ? write(command->process.stdin_fd, input->data, input->len) : 0;
    bool broken = n < 0 && (errno == EPIPE || errno == EIO);
    if (n > 0) {
        buf_consume(input, (size_t)n);
        link_send_number(AGENT_STDIN_TAKEN, command->channel, (uint32_t)n);
    }
    if (broken)
        link_send(AGENT_STDIN_BROKEN, command->channel, bytes_of(NULL, 0));
    if (broken || (command->input_ends && input->len == 0)) {
        fd_drop(&command->process.stdin_fd);
        buf_free(input);
    }
}

static bool wants_output(const struct command *command, int stream)
{
    if (command->phase != RUNNING)
        return command->phase == REPORTED;
    return command->credit > 0 && (!command->exited || command->owed[stream] > 0);
}

/* What a background child writes after the exit is read and dropped, so that it lives on. */
static void forward_output(struct command *command, int stream)
{
    static char chunk[AGENT_PAYLOAD_MAX];
    size_t len = sizeof chunk;
    if (command->phase == RUNNING)
        len = MIN(MIN(len, command->credit), command->exited ? command->owed[stream] : len);
    ssize_t n = read(*output_fd(command, stream), chunk, len);
    if (n <= 0) {
        command->owed[stream] = 0;
        if (n == 0 || errno != EAGAIN)
            fd_drop(output_fd(command, stream));
    } else if (command->phase == RUNNING) {
        link_send(stream == 0 ? AGENT_STDOUT : AGENT_STDERR, command->channel,
                  bytes_of(chunk, (size_t)n));
        command->credit -= (size_t)n;
        command->owed[stream] -= command->exited ? (size_t)n : 0;
    }
}

static void hang_up(struct command *command)
{
    fd_drop(&command->process.stdin_fd);
    for (int stream = 0; stream < 2; stream++) {
        fd_drop(output_fd(command, stream));
        command->owed[stream] = 0;
    }
}

static void report_exit_when_due(struct command *command)
{
    if (command->phase != RUNNING || !command->exited || command->owed[0] || command->owed[1])
        return;
    /* Whoever killed it expects its ports and files to be free. */
    struct command_group *group = command->process.group;
    int64_t waited = command->doomed ? monotonic_ms() - command->exited_at : 0;
    if (command->doomed && waited < 2 * TREE_WAIT_MS && group_is_populated(group)) {
        if (waited >= TREE_WAIT_MS && !group->killed)
            group_signal(group, SIGKILL);
        command->deadline = deadline_in(TREE_POLL_MS);
        return;
    }
    if (command->terminal)
        hang_up(command);
    link_send_number(AGENT_EXITED, command->channel, command->exit_code);
    command->phase = REPORTED;
    fd_drop(&command->process.stdin_fd);
}

/* Signals that end or suspend a job go to the whole tree; the others are for the program alone. */
static void send_signal(struct command *command, int signal)
{
    if (command->exited)
        return;
    command->doomed |=
        signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGQUIT;
    switch (signal) {
    case SIGKILL:
        kill(command->process.pid, signal);
        group_signal(command->process.group, signal);
        break;
    case SIGTERM:
    case SIGINT:
    case SIGQUIT:
    case SIGHUP:
    case SIGPIPE:
    case SIGSTOP:
    case SIGCONT:
        group_signal(command->process.group, signal);
        break;
    default:
        kill(command->process.pid, signal);
    }
}

void commands_receive(const struct frame *frame)
{
    if (frame->type == AGENT_RUN) {
        start(frame);
        return;
    }
    struct command *command = commands;
    while (command && command->channel != frame->channel)
        command = command->next;
    if (!command || command->phase == REPORTED)
        return;

    struct bytes payload = frame->payload;
    uint32_t number;
    if (frame->type == AGENT_SIGNAL && bytes_take_u32(&payload, &number)) {
        send_signal(command, (int)number);
    } else if (frame->type == AGENT_CREDIT && bytes_take_u32(&payload, &number)) {
        command->credit += number;
    } else if (frame->type == AGENT_RESIZE && bytes_take_u32(&payload, &number)) {
        terminal_resize(command->process.stdout_fd, number);
    } else if (frame->type == AGENT_HANG_UP) {
        hang_up(command);
        report_exit_when_due(command);
    } else if (command->process.stdin_fd >= 0) {
        buf_add(&command->input, payload.at, payload.len);
        command->input_ends = frame->type == AGENT_STDIN_CLOSE;
        feed_input(command);
    }
}

void commands_signal_terminals(int signal)
{
    for (struct command *command = commands; command; command = command->next)
        if (command->terminal && !command->exited)
            kill(command->process.pid, signal);
}

void commands_reaped(pid_t pid, int status)
{
    if (pid == reserve.pid)
        launcher_free(&reserve);
    if (pid == spare.pid)
        launcher_free(&spare);
    struct command *command = commands;
    while (command && (command->exited || command->process.pid != pid))
        command = command->next;
    if (!command)
        return;

    command->exited = true;
    command->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    command->deadline = NO_DEADLINE;
    command->exited_at = last_exit_at = monotonic_ms();
    for (int stream = 0; stream < 2; stream++) {
        int held = 0;
        if (*output_fd(command, stream) >= 0)
            ioctl(*output_fd(command, stream), FIONREAD, &held);
        command->owed[stream] = (size_t)held;
    }
    /* A terminal does not tell all that it holds, so it is read until it has no more. */
    if (command->terminal && command->process.stdout_fd >= 0)
        command->owed[0] = AGENT_WINDOW;
    report_exit_when_due(command);
}

bool commands_owe_exit(void)
{
    for (const struct command *command = commands; command; command = command->next)
        if (command->exited && command->phase != REPORTED && command->credit > 0)
            return true;
    return false;
}

static bool is_finished(const struct command *command)
{
    return command->phase == REPORTED && command->exited && command->process.stdout_fd < 0 &&
           command->process.stderr_fd < 0;
}

static void forget_finished(void)
{
    for (struct command **link = &commands; *link;) {
        struct command *command = *link;
        if (!is_finished(command)) {
            link = &command->next;
            continue;
        }
        *link = command->next;
        command_count--;
        launcher_free(&command->process);
        buf_free(&command->input);
        free(command);
    }
}

void commands_stock_up(void)
{
    if (!reserve.pid)
        launcher_start(&reserve);
}

void commands_prepare(void)
{
    forget_finished();
    /* The newest command comes first. While it starts, the two would contend for our memory. */
    if (!spare.pid && (!commands || commands->phase != STARTING))
        launcher_start(&spare);
    /* At native speed a launcher costs too little to be worth a second idle process. */
    if (in_container || reserve.pid || (commands && !commands->exited))
        return;
    if (monotonic_ms() < last_exit_at + LULL_MS)
        reserve_due = last_exit_at + LULL_MS;
    else
        commands_stock_up();
}

static bool is_draining(const struct command *command)
{
    return command->terminal && command->exited && command->owed[0] > 0 && wants_output(command, 0);
}

size_t commands_watch(struct pollfd *fds, int64_t *deadline)
{
    *deadline = MIN(*deadline, reserve_due);
    reserve_due = NO_DEADLINE;
    size_t count = 0;
    for (struct command *command = commands; command; command = command->next) {
        const struct launcher *process = &command->process;
        const struct pollfd wanted[SLOTS] = {
            [CONTROL] = {process->control_fd, POLLIN, 0},
            [STDIN] = {command->input.len ? process->stdin_fd : -1, POLLOUT, 0},
            [STDOUT] = {wants_output(command, 0) ? process->stdout_fd : -1, POLLIN, 0},
            [STDERR] = {wants_output(command, 1) ? process->stderr_fd : -1, POLLIN, 0},
        };
        for (int slot = 0; slot < SLOTS; slot++) {
            command->poll_index[slot] = wanted[slot].fd < 0 ? -1 : (int)count;
            if (wanted[slot].fd >= 0)
                fds[count++] = wanted[slot];
        }
        *deadline = MIN(*deadline, is_draining(command) ? 0 : command->deadline);
    }
    return count;
}

static bool is_ready(const struct command *command, const struct pollfd *fds, int slot)
{
    return command->poll_index[slot] >= 0 && fds[command->poll_index[slot]].revents;
}

void commands_serve(const struct pollfd *fds)
{
    for (struct command *command = commands; command; command = command->next) {
        if (is_ready(command, fds, CONTROL))
            report_start(command);
        if (is_ready(command, fds, STDIN))
            feed_input(command);
        for (int stream = 0; stream < 2; stream++)
            if (is_ready(command, fds, STDOUT + stream) && wants_output(command, stream))
                forward_output(command, stream);
        if (is_draining(command))
            forward_output(command, 0);
        if (command->deadline != NO_DEADLINE && monotonic_ms() >= command->deadline) {
            command->deadline = NO_DEADLINE;
            send_signal(command, SIGKILL);
        }
        report_exit_when_due(command);
    }
}
