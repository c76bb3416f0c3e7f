#include "api/terminal.h"

#include "access/access.h"
#include "api/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "core/pipes.h"
#include "sandbox/processes.h"

#define START_MS 30000
#define CLOSE_MS 10000
/* How often the token is checked again; a ping then keeps proxies from closing a quiet socket. */
#define TICK_MS 2000
#define TICKS_PER_PING 15
/* Neither side is read while this much waits for the other. */
#define BACKLOG_MAX (256 * KIB)

#define DEFAULT_COLUMNS 80
#define DEFAULT_ROWS 24

struct terminal {
    struct call *call;
    struct websocket *socket;
    struct frame_reader link;
    struct buf to_guest;
};

/* Without a terminal of its own, a client sends no size, or 0. */
static int64_t size_of(int64_t columns, int64_t rows)
{
    return (columns ? columns : DEFAULT_COLUMNS) << 16 | (rows ? rows : DEFAULT_ROWS);
}

static json_t *parse_control(const struct websocket_message *message, const char *type,
                             struct error *err)
{
    json_t *control = message->is_text ? json_parse_object(message->data) : NULL;
    if (text_equal(json_text_at(control, "type"), type))
        return control;
    json_decref(control);
    error_set(err, 400, "bad_request", "expected a text message of type \"%s\"", type);
    return NULL;
}

static json_t *await_start(struct websocket *socket, struct error *err)
{
    struct websocket_message message;
    int found;
    for (int64_t deadline = deadline_in(START_MS);
         (found = websocket_receive(socket, &message)) == 0 && monotonic_ms() < deadline;) {
        struct pollfd wanted = websocket_pollfd(socket, true);
        poll(&wanted, 1, deadline_timeout(deadline));
    }
    if (found > 0)
        return parse_control(&message, "start", err);
    error_set(err, 400, "bad_request", "no start message came");
    return NULL;
}

static json_t *env_from_pairs(const json_t *pairs, struct error *err)
{
    auto_json *env = JSON("{ss}", "TERM", "xterm-256color");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        auto_free char *name = must(strdup(json_string_value(json_array_get(pairs, i))));
        char *equals = strchr(name, '=');
        if (!equals || equals == name) {
            error_set(err, 400, "bad_request", "env[%zu] must be NAME=value", i);
            return NULL;
        }
        *equals = '\0';
        json_put_text(env, name, equals + 1);
    }
    return TAKE(env);
}

static json_t *compose(struct call *call, const json_t *start, struct error *err)
{
    struct process_wish wish = {.attach_stdin = true};
    const char *type;
    const json_t *pairs = NULL;
    int64_t columns = 0, rows = 0;
    const struct field fields[] = {
        {"type", FIELD_TEXT, &type, 0, WORD_SIZE},
        {"command", FIELD_TEXT, &wish.command, 1, FIELD_STRING_MAX},
        {"args", FIELD_ARGS, &wish.args, 0, 0},
        {"env", FIELD_ARGS, &pairs, 0, 0},
        {"cwd", FIELD_TEXT, &wish.cwd, 0, PATH_MAX - 1},
        {"cols", FIELD_INT, &columns, 0, UINT16_MAX},
        {"rows", FIELD_INT, &rows, 0, UINT16_MAX},
    };
    auto_json *env = FIELDS_DECODE(start, fields, err) < 0 ? NULL : env_from_pairs(pairs, err);
    if (env && !wish.command)
        error_set(err, 400, "bad_request", "command is required");
    if (!env || !wish.command)
        return NULL;
    wish.env = env;
    wish.terminal_size = size_of(columns, rows);
    json_t *for_log;
    auto_json *request = process_compose(call->core, &call->session, &wish, &for_log, err);
    return request && call_audit(call, "terminal.open", for_log, err) == 0 ? TAKE(request) : NULL;
}

static int queue_resize(struct terminal *terminal, const struct websocket_message *message,
                        struct error *err)
{
    const char *type;
    int64_t columns = 0, rows = 0;
    const struct field fields[] = {
        {"type", FIELD_TEXT, &type, 0, WORD_SIZE},
        {"cols", FIELD_INT, &columns, 0, UINT16_MAX},
        {"rows", FIELD_INT, &rows, 0, UINT16_MAX},
    };
    auto_json *resize = parse_control(message, "resize", err);
    if (!resize || FIELDS_DECODE(resize, fields, err) < 0)
        return -1;
    pipe_add_size(&terminal->to_guest, size_of(columns, rows));
    return 0;
}

/* Returns 1 if the client has nothing more for now, and 0 if the guest must catch up first. */
static int pass_input(struct terminal *terminal, struct error *err)
{
    struct buf *queue = &terminal->to_guest;
    struct websocket_message message;
    int found = 1;
    while (queue->len < BACKLOG_MAX &&
           (found = websocket_receive(terminal->socket, &message)) > 0) {
        if (!message.is_text)
            pipe_add_input(queue, message.data);
        else if (queue_resize(terminal, &message, err) < 0)
            return -1;
    }
    /* If the process has ended, its output says so. */
    ssize_t n = queue->len ? write(terminal->link.fd, queue->data, queue->len) : 0;
    buf_consume(queue, n >= 0 ? (size_t)n : errno == EAGAIN ? 0 : queue->len);
    return found < 0 ? fail_input(err, "the client has gone") : found == 0;
}

/* Returns PIPE_QUIET, PIPE_EXITED, or PIPE_STDOUT if the client must catch up first. */
static int pass_output(struct terminal *terminal, struct pipe_output *output, struct error *err)
{
    for (size_t passed = 0; passed < BACKLOG_MAX; passed += output->data.len + 1) {
        ssize_t backlog = websocket_flush(terminal->socket);
        if (backlog < 0 || backlog >= BACKLOG_MAX)
            return backlog < 0 ? fail_input(err, "the client has gone") : PIPE_STDOUT;
        int event = pipe_next(&terminal->link, 0, output, err);
        if (event != PIPE_STDOUT && event != PIPE_STDERR)
            return event;
        websocket_send(terminal->socket, false, output->data);
    }
    return PIPE_STDOUT;
}

/* Returns whether the client still holds its end. */
static bool await_either(struct terminal *terminal, bool wants_input, bool wants_output,
                         int64_t deadline)
{
    struct pollfd fds[] = {websocket_pollfd(terminal->socket, wants_input), {.fd = -1}};
    if (wants_output || terminal->to_guest.len > 0)
        fds[1] = (struct pollfd){
            terminal->link.fd,
            (short)((wants_output ? POLLIN : 0) | (terminal->to_guest.len ? POLLOUT : 0)), 0};
    /* A side that was cut short, and has room again, has more at once. */
    bool can_go_on = (!wants_input && terminal->to_guest.len < BACKLOG_MAX) ||
                     (!wants_output && websocket_flush(terminal->socket) < BACKLOG_MAX);
    poll(fds, ARRAY_LEN(fds), can_go_on ? 0 : deadline_timeout(deadline));
    return wants_input || !(fds[0].revents & (POLLRDHUP | POLLHUP | POLLERR));
}

/* Returns the exit code. */
static int relay(struct terminal *terminal, struct error *err)
{
    struct call *call = terminal->call;
    int64_t tick_at = deadline_in(TICK_MS), stalls_at = deadline_in(CALL_STALL_MS);
    for (unsigned ticks = 0;;) {
        struct pipe_output output;
        int drained = pass_input(terminal, err);
        int event = drained < 0 ? -1 : pass_output(terminal, &output, err);
        if (event < 0 || event == PIPE_EXITED)
            return event < 0 ? -1 : output.exit_code;
        if (websocket_flush(terminal->socket) < BACKLOG_MAX)
            stalls_at = deadline_in(CALL_STALL_MS);
        if (!await_either(terminal, drained, event == PIPE_QUIET, tick_at) ||
            monotonic_ms() >= stalls_at)
            return fail_input(err, "the client has gone");
        if (monotonic_ms() < tick_at)
            continue;
        tick_at = deadline_in(TICK_MS);
        /* A database that is down has revoked nothing, and the node's lease bounds the doubt. */
        if (access_recheck(call->core, call->token.id, &(struct token){0}, err) < 0 &&
            err->status != 503)
            return -1;
        if (++ticks % TICKS_PER_PING == 0)
            websocket_ping(terminal->socket);
    }
}

static void tell(struct websocket *socket, const char *message)
{
    websocket_send(socket, false, bytes_of_text(PATH("sandlot: %s\r\n", message)));
}

/* Returns the exit code. */
static int run(struct terminal *terminal, struct error *err)
{
    struct call *call = terminal->call;
    auto_json *start = await_start(terminal->socket, err);
    json_t *request = start ? compose(call, start, err) : NULL;
    if (!request)
        return -1;
    if (pipe_open(call->core, &call->session, request, &terminal->link, err) == 0)
        return relay(terminal, err);

    /* As a shell reports a command that it cannot run. */
    bool missing = text_equal(err->code, "executable_not_found");
    if (!missing && !text_equal(err->code, "bad_request"))
        return -1;
    tell(terminal->socket, err->message);
    return missing ? 127 : 126;
}

void terminal_serve(struct call *call, struct websocket *socket)
{
    struct terminal terminal = {.call = call, .socket = socket, .link.fd = -1};
    struct error err;
    int code = run(&terminal, &err);
    link_close(&terminal.link);
    buf_free(&terminal.to_guest);
    if (code >= 0) {
        websocket_send(socket, true, bytes_of_text(PATH("{\"type\":\"exit\",\"code\":%d}", code)));
        websocket_close(socket, WEBSOCKET_NORMAL, "", deadline_in(CALL_STALL_MS));
        return;
    }
    tell(socket, err.message);
    websocket_close(socket, err.status < 404 ? WEBSOCKET_REFUSED : WEBSOCKET_FAILED, err.message,
                    deadline_in(CLOSE_MS));
}
