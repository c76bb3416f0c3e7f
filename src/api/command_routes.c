#include <signal.h>

#include "api/fields.h"
#include "api/handlers.h"
#include "api/output.h"
#include "api/shapes.h"
#include "base/encoding.h"
#include "http/reply.h"
#include "sandbox/commands.h"
#include "sandbox/processes.h"
#include "wire/stream.h"

/* How long a response stays silent. Clients and proxies give up on one that does so for long. */
#define FILLER_MS 15000
#define BATCH_BYTES (64 * KIB)

static json_t *wrap_command(const struct command *command)
{
    return JSON("{so}", "command", shape_command(&command->record));
}

static int open_command(const struct call *call, struct command *ret, struct error *err)
{
    if (commands_fetch(call->core, &call->session, err) < 0)
        return -1;
    return command_open(call->core, &call->session, call->params[1], ret, err);
}

/* A reader may stall for as long as it likes: it holds up nothing but its own thread. */
static int send_encoded(struct http_conn *conn, struct output_encoder *encoder, bool last)
{
    http_stream_add(conn, buf_bytes(&encoder->encoded));
    buf_clear(&encoder->encoded);
    if (last)
        http_stream_end(conn);
    return http_flush(conn, NO_DEADLINE);
}

struct stream_parts {
    bool output;
    bool command; /* before and after */
    bool follows; /* or it ends at what there is */
};

static void stream(struct call *call, struct command *command, struct stream_parts parts)
{
    const char *accept = http_header(call->conn, "accept");
    CLEANUP(output_encoder_free)
    struct output_encoder encoder = {.cbor = accept && strstr(accept, STREAM_CBOR_TYPE)};
    http_stream_begin(call->conn, output_content_type(&encoder));
    if (parts.command) {
        /* The first record is of the start, even if the command has ended already. */
        struct record_reader started = {.description = command->record.description};
        output_add_command(&encoder, shape_command(&started));
    }

    struct error err;
    int event;
    for (bool unsent = true;;) {
        /* What is ready goes out together, but nothing waits for more. */
        struct frame piece;
        event = command_next(command, unsent || !parts.follows ? 0 : deadline_in(FILLER_MS),
                             parts.output ? &piece : NULL, &err);
        if (event == COMMAND_OUTPUT)
            output_add_data(&encoder, piece.type, piece.payload);
        else if (event != COMMAND_QUIET || !parts.follows)
            break;
        else if (!unsent)
            output_add_filler(&encoder);
        unsent = event == COMMAND_OUTPUT && encoder.encoded.len < BATCH_BYTES;
        if (!unsent && send_encoded(call->conn, &encoder, false) < 0)
            return;
    }
    if (event != COMMAND_QUIET)
        output_finish(&encoder);
    if (event < 0)
        output_add_error(&encoder, &err);
    else if (parts.command)
        output_add_command(&encoder, shape_command(&command->record));
    send_encoded(call->conn, &encoder, true);
}

int handle_command_start(struct call *call, struct error *err)
{
    struct process_wish wish = {0};
    bool wait = false, logs = false;
    const struct field fields[] = {
        {"command", FIELD_TEXT, &wish.command, 1, FIELD_STRING_MAX},
        {"args", FIELD_ARGS, &wish.args, 0, 0},
        {"cwd", FIELD_TEXT, &wish.cwd, 0, PATH_MAX - 1},
        {"env", FIELD_ENV, &wish.env, 0, 0},
        {"sudo", FIELD_BOOL, &wish.sudo, 0, 0},
        {"timeout", FIELD_INT, &wish.timeout_ms, 1, UINT32_MAX},
        {"attachStdin", FIELD_BOOL, &wish.attach_stdin, 0, 0},
        {"wait", FIELD_BOOL, &wait, 0, 0},
        {"logs", FIELD_BOOL, &logs, 0, 0},
    };
    if (call_query_flag(call, "wait", &wait, err) < 0 ||
        call_query_flag(call, "logs", &logs, err) < 0 || FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!wish.command)
        return fail_input(err, "command is required");

    char id[ID_SIZE];
    id_generate(COMMAND_ID_PREFIX, id);
    json_t *for_log;
    auto_json *request = process_compose(call->core, &call->session, &wish, &for_log, err);
    if (!request)
        return -1;
    json_put_text(for_log, "commandId", id);
    auto_command command = COMMAND_INIT;
    if (call_audit(call, "command.run", for_log, err) < 0 ||
        command_start(call->core, &call->session, id, TAKE(request), &command, err) < 0)
        return -1;
    if (wait) {
        /* A command may run for hours. */
        json_object_clear(call->body);
        body_share_release(&call->body_share);
        stream(call, &command,
               (struct stream_parts){.output = logs, .command = true, .follows = true});
        return 0;
    }
    command.record.status = (struct record_status){0};
    return call_reply(call, wrap_command(&command));
}

static int poll_exit(void *command, json_t **ret)
{
    int event = command_next(command, deadline_in(FILLER_MS), NULL, &(struct error){0});
    if (event < 0 || event == COMMAND_QUIET)
        return event < 0 ? -1 : 0;
    *ret = wrap_command(command);
    return 1;
}

int handle_command_get(struct call *call, struct error *err)
{
    bool wait = false;
    auto_command command = COMMAND_INIT;
    if (call_query_flag(call, "wait", &wait, err) < 0 || open_command(call, &command, err) < 0 ||
        command_follow(call->core, &command, err) < 0)
        return -1;
    int event = command_next(&command, wait ? deadline_in(FILLER_MS) : 0, NULL, err);
    if (event < 0)
        return -1;
    if (event == COMMAND_EXITED || !wait)
        return call_reply(call, wrap_command(&command));
    call_reply_when_ready(call, poll_exit, &command);
    return 0;
}

int handle_command_list(struct call *call, struct error *err)
{
    if (commands_fetch(call->core, &call->session, err) < 0)
        return -1;
    return call_reply(
        call, JSON("{so}", "commands", commands_list(call->core, &call->session, shape_command)));
}

int handle_command_logs(struct call *call, struct error *err)
{
    bool follows = true;
    auto_command command = COMMAND_INIT;
    if (call_query_flag(call, "follow", &follows, err) < 0 ||
        open_command(call, &command, err) < 0 || command_follow(call->core, &command, err) < 0)
        return -1;
    stream(call, &command, (struct stream_parts){.output = true, .follows = follows});
    return 0;
}

int handle_command_kill(struct call *call, struct error *err)
{
    int64_t signal = SIGTERM;
    const struct field fields[] = {{"signal", FIELD_INT, &signal, 1, 64}};
    auto_command command = COMMAND_INIT;
    if (FIELDS_DECODE(call->body, fields, err) < 0 || open_command(call, &command, err) < 0 ||
        command_signal(call->core, &command, signal, err) < 0)
        return -1;
    call_audit_done(call, "command.kill", JSON("{ss}", "commandId", call->params[1]));
    return call_reply(call, wrap_command(&command));
}

int handle_command_stdin(struct call *call, struct error *err)
{
    const char *encoded = "";
    struct stdin_write write = {.offset = -1};
    const struct field fields[] = {
        {"data", FIELD_TEXT, &encoded, 0, INT32_MAX},
        {"offset", FIELD_INT, &write.offset, 0, INT64_C(1) << 53},
        {"close", FIELD_BOOL, &write.close, 0, 0},
    };
    auto_buf data = {0};
    auto_command command = COMMAND_INIT;
    if (FIELDS_DECODE(call->body, fields, err) < 0 || open_command(call, &command, err) < 0)
        return -1;
    if (!base64_decode(bytes_of_text(encoded), &data))
        return fail_input(err, "data must be base64");
    write.data = buf_bytes(&data);
    if (command_write_stdin(call->core, &command, &write, err) < 0)
        return -1;

    json_t *reply = JSON("{sI}", "bytesWritten", (json_int_t)write.total);
    if (write.stalled) {
        error_set(err, 504, "command_stdin_timeout", "the command is not reading its stdin");
        call_reply_error(call, err, reply);
        return 0;
    }
    json_object_update_new(reply, wrap_command(&command));
    return call_reply(call, reply);
}
