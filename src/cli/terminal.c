#include "cli/terminal.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "http/websocket.h"

#define CONNECT_MS 30000
#define CLOSE_MS 1000
#define INPUT_CHUNK (16 * KIB)
#define QUEUED_MAX (256 * KIB)
#define EXTEND_AHEAD_MS 10000
#define EXTEND_BY_MS 300000
#define EXTEND_RETRY_MS 1000

struct terminal {
    struct client *client; /* for calls beside the socket */
    const char *session_id;
    struct websocket *socket;
    int64_t extend_at; /* a deadline */
    int exit_code;     /* -1 until it is known */
};

struct saved_mode {
    struct termios mode;
    bool saved;
};

static void restore_mode(struct saved_mode *before)
{
    if (before->saved)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &before->mode);
}

static void enter_raw_mode(struct termios mode)
{
    cfmakeraw(&mode);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
}

/* Takes the message. */
static void send_with_size(struct terminal *terminal, json_t *taken)
{
    auto_json *message = taken;
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    json_put_int(message, "cols", size.ws_col ? size.ws_col : 80);
    json_put_int(message, "rows", size.ws_row ? size.ws_row : 24);
    auto_buf text = {0};
    json_append(message, &text);
    websocket_send(terminal->socket, true, buf_bytes(&text));
}

static json_t *start_message(const json_t *request)
{
    json_t *message = JSON("{ss s[] s[]}", "type", "start", "args", "env");
    json_t *args = json_object_get(message, "args"), *env = json_object_get(message, "env");
    const char *command = json_text_at(request, "command");
    bool sudo = json_bool_at(request, "sudo");
    json_put_text(message, "command", sudo ? "sudo" : command);
    if (sudo) {
        auto_json *before = JSON("[sss]", "--preserve-env", "--", command);
        json_array_extend(args, before);
    }
    json_array_extend(args, json_object_get(request, "args"));
    if (*json_text_at(request, "cwd"))
        json_put_text(message, "cwd", json_text_at(request, "cwd"));

    /* Not ours, which the guest may have no description of. */
    auto_json *variables = JSON("{ss}", "TERM", "xterm-256color");
    json_object_update(variables, json_object_get(request, "env"));
    const char *key;
    json_t *value;
    json_object_foreach (variables, key, value)
        json_array_append_new(env, json_sprintf("%s=%s", key, json_string_value(value)));
    return message;
}

static int64_t time_to_extend(const json_t *view)
{
    int64_t left = session_deadline(json_object_get(view, "session")) - epoch_ms();
    return deadline_in(left - EXTEND_AHEAD_MS);
}

static void extend_session(struct terminal *terminal)
{
    struct error err;
    /* Another terminal may have done it already. */
    auto_json *reply =
        client_call(terminal->client, "GET", SESSION_PATH(terminal->session_id, ""), NULL, &err);
    if (reply && time_to_extend(reply) < deadline_in(EXTEND_RETRY_MS)) {
        json_decref(reply);
        reply = client_call(terminal->client, "POST",
                            SESSION_PATH(terminal->session_id, "/extend-timeout"),
                            JSON("{si}", "duration", EXTEND_BY_MS), &err);
    }
    terminal->extend_at = deadline_in(EXTEND_RETRY_MS);
    if (reply) {
        terminal->extend_at = MAX(terminal->extend_at, time_to_extend(reply));
    } else if (err.status < 500 && err.status != 429) {
        dprintf(STDERR_FILENO, "\r\nsandlot: the sandbox is about to stop: %s\r\n", err.message);
        terminal->extend_at = NO_DEADLINE;
    }
}

/* Takes one message, so that a flood cannot keep Ctrl-C waiting. Returns 0 if none has come. */
static int relay_output(struct terminal *terminal, struct error *err)
{
    struct websocket_message message;
    int found = websocket_receive(terminal->socket, &message);
    if (found < 0)
        return fail(err, 410, "sandbox_stream_closed",
                    "the terminal closed before its command ended");
    if (found && message.is_text) {
        auto_json *control = json_parse_object(message.data);
        if (text_equal(json_text_at(control, "type"), "exit"))
            terminal->exit_code = (int)(json_int_at(control, "code") & 0xff);
    } else if (found && io_write_all(STDOUT_FILENO, message.data, NO_DEADLINE) < 0) {
        return fail_internal(err, "write to stdout: %m");
    }
    return found;
}

static void relay_input(struct terminal *terminal)
{
    auto_buf input = {0};
    ssize_t n = io_read_some(STDIN_FILENO, &input, INPUT_CHUNK, 0);
    if (n > 0)
        websocket_send(terminal->socket, false, buf_bytes(&input));
    else if (n == 0 || errno != ETIMEDOUT)
        terminal->exit_code = 128 + SIGHUP;
}

static void take_signal(struct terminal *terminal, int fd, const struct termios *mode)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return;
    /* While we were stopped, the shell had the terminal. */
    if (info.ssi_signo == SIGCONT)
        enter_raw_mode(*mode);
    if (info.ssi_signo == SIGCONT || info.ssi_signo == SIGWINCH)
        send_with_size(terminal, JSON("{ss}", "type", "resize"));
    else
        terminal->exit_code = 128 + (int)info.ssi_signo;
}

static int relay(struct terminal *terminal, const json_t *request, struct error *err)
{
    sigset_t signals = signals_held();
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    auto_fd signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    CLEANUP(restore_mode) struct saved_mode before = {0};
    if (signal_fd < 0 || tcgetattr(STDIN_FILENO, &before.mode) < 0)
        return fail_internal(err, "set up the terminal: %m");
    before.saved = true;
    enter_raw_mode(before.mode);
    send_with_size(terminal, start_message(request));

    while (terminal->exit_code < 0) {
        int found = relay_output(terminal, err);
        if (found < 0)
            return -1;
        if (terminal->exit_code >= 0)
            break;
        bool has_room = websocket_flush(terminal->socket) < QUEUED_MAX;
        struct pollfd watched[] = {
            {has_room ? STDIN_FILENO : -1, POLLIN},
            {signal_fd, POLLIN},
            websocket_pollfd(terminal->socket, !found),
        };
        if (poll(watched, ARRAY_LEN(watched), found ? 0 : deadline_timeout(terminal->extend_at)) <
                0 &&
            errno != EINTR)
            return fail_internal(err, "wait for the terminal: %m");
        if (watched[0].revents)
            relay_input(terminal);
        if (watched[1].revents)
            take_signal(terminal, signal_fd, &before.mode);
        if (monotonic_ms() >= terminal->extend_at)
            extend_session(terminal);
    }
    return terminal->exit_code;
}

/* On the connection that is known to work, whatever address the server believes it has. */
static struct websocket *open_socket(struct client *client, const char *session_id,
                                     struct error *err)
{
    auto_json *grant =
        client_call(client, "POST", SESSION_PATH(session_id, "/interactive"), json_object(), err);
    if (!grant)
        return NULL;
    auto_buf path = {0};
    buf_add_text(&path, API_PATH("/sandlot/v1/terminals/", session_id, ""));
    client_add_query(&path, "token", json_text_at(grant, "token"));
    if (client_begin(client, "GET", path.data, err) < 0)
        return NULL;
    return websocket_connect(client->conn, deadline_in(CONNECT_MS), err);
}

int terminal_run(struct client *client, const json_t *view, const json_t *request, bool extends,
                 struct error *err)
{
    auto_client carrier = client_copy(client);
    auto_websocket socket = open_socket(&carrier, view_session_id(view), err);
    if (!socket)
        return -1;
    struct terminal terminal = {
        .client = client,
        .session_id = view_session_id(view),
        .socket = socket,
        .extend_at = extends ? time_to_extend(view) : NO_DEADLINE,
        .exit_code = -1,
    };
    int code = relay(&terminal, request, err);
    websocket_close(socket, WEBSOCKET_NORMAL, "", deadline_in(CLOSE_MS));
    return code;
}
