/* Tools that run commands and read their output, which the daemon keeps. */
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "client/stream.h"
#include "mcp/consent.h"
#include "mcp/excerpt.h"
#include "mcp/holdings.h"
#include "mcp/janitor.h"
#include "mcp/tools.h"

#define SCRIPT_MAX (128 * KIB - 1)
#define DEFAULT_TIMEOUT_S 120
#define TIMEOUT_MAX_S 86400
#define WAIT_MAX_S 3600
#define KILL_WAIT_MS 10000
/* A session's deadline runs on another clock than ours. */
#define CLOCK_SLACK_MS 1000
#define BASH "/bin/bash"
/* By whole paths, since the default user can write to the first folders of PATH. */
#define SETPRIV "/usr/bin/setpriv"
#define ENV "/usr/bin/env"

#define COMMAND_ARGUMENT                                                                           \
    {                                                                                              \
        "commandId", MEMBER_TEXT, REQUIRED, "From run_command.", .max = WORD_MAX                   \
    }

#define STATUS_RESULTS                                                                             \
    {"commandId", MEMBER_TEXT, REQUIRED},                                                          \
        {"status", MEMBER_CHOICE, REQUIRED, .choices = statuses},                                  \
        {"exitCode", MEMBER_INT, OPTIONAL, "128 + n if signal n ended it."},                       \
    {                                                                                              \
        "note", MEMBER_TEXT, OPTIONAL                                                              \
    }

static const char *const statuses[] = {"running", "exited", "lost", NULL};
static const char *const streams[] = {"stdout", "stderr", NULL};

static bool is_lost(const struct error *err)
{
    return text_equal(err->code, "sandbox_stream_closed");
}

/* Waits until the deadline, which may be 0, for it to end. Returns the STATUS_RESULTS. */
static json_t *get_status(struct tool_call *call, const char *id, const char *path,
                          int64_t deadline, struct error *err)
{
    auto_json *reply = NULL;
    if (deadline) {
        call_begin_wait(call, "Waiting for the command", deadline);
        reply = client_call(&call->client, "GET", PATH("%s?wait=true", path), NULL, err);
        call_end_wait(call);
    }
    if (!reply && !(reply = client_call(&call->client, "GET", path, NULL, err)))
        return is_lost(err) ? JSON("{ss ss ss}", "commandId", id, "status", "lost", "note",
                                   "The sandbox ended before the command did.")
                            : NULL;
    const json_t *command = json_object_get(reply, "command");
    json_t *code = json_object_get(command, "exitCode");
    if (!json_is_integer(code))
        return JSON("{ss ss}", "commandId", id, "status", "running");
    janitor_forget(PATH("%s/kill", path));
    return JSON("{ss ss sO ss*}", "commandId", id, "status", "exited", "exitCode", code, "note",
                json_bool_at(command, "outputTruncated")
                    ? "The output passed the server's limit, and its end was dropped."
                    : NULL);
}

typedef void output_sink(void *sink, enum stream_record stream, struct bytes data);

static int read_logs(struct tool_call *call, const char *path, bool follows, output_sink *add,
                     void *sink, struct error *err)
{
    struct client_request request = {"GET", PATH("%s/logs%s", path, follows ? "" : "?follow=false"),
                                     NULL, STREAM_CBOR_TYPE};
    CLEANUP(stream_reader_free) struct stream_reader reader = {.client = &call->client};
    call_begin_wait(call, follows ? "The command is running" : "Reading the output", NO_DEADLINE);
    int found = client_send(&call->client, request, err);
    while (found >= 0 && (found = stream_next(&reader, err)) > 0)
        if (reader.type != STREAM_COMMAND)
            add(sink, reader.type, reader.data);
    call_end_wait(call);
    return found < 0 && !is_lost(err) ? -1 : 0;
}

static int send_signal(struct tool_call *call, const char *path, int signal, struct error *err)
{
    auto_json *reply = client_call(&call->client, "POST", PATH("%s/kill", path),
                                   JSON("{si}", "signal", signal), err);
    return reply || err->status == 410 ? 0 : -1;
}

/* Known before the command is, so that a person approves the very program that runs. */
static json_t *find_shell(struct tool_call *call, const char *sandbox, const json_t *view,
                          struct error *err)
{
    json_t *known = holdings_recall(sandbox, "shell");
    if (known)
        return known;
    struct client_request request = {"POST", VIEW_SESSION_PATH(view, "/fs/read"),
                                     JSON("{ss}", "path", BASH), "*/*"};
    call_begin_wait(call, "Looking for a shell", NO_DEADLINE);
    bool has_bash = client_send(&call->client, request, err) == 0;
    call_end_wait(call);
    client_close(&call->client);
    if (!has_bash && err->status != 404)
        return NULL;
    const char *shell = has_bash ? BASH : "/bin/sh";
    json_decref(holdings_remember(sandbox, "shell", shell));
    return json_string(shell);
}

/*
 * The image's sudo asks for no password, so it is the kernel that has to refuse. The variables are
 * set only afterwards, or LD_PRELOAD would run before that.
 */
static void forbid_privileges(json_t *request)
{
    json_t *args = JSON("[ss]", "--no-new-privs", ENV), *value;
    const char *name;
    json_object_foreach (json_object_get(request, "env"), name, value)
        json_array_append_new(args, json_sprintf("%s=%s", name, json_string_value(value)));
    json_array_append(args, json_object_get(request, "command"));
    json_array_extend(args, json_object_get(request, "args"));
    json_object_del(request, "env");
    json_put_text(request, "command", SETPRIV);
    json_object_set_new(request, "args", args);
}

/* Returns the view of a sandbox in which `ret_process` may now run. */
static json_t *prepare(struct tool_call *call, json_t **ret_process, struct error *err)
{
    const json_t *arguments = call->arguments;
    const char *sandbox = call_text(call, "sandbox");
    if (call_text(call, "stdin") && json_bool_at(arguments, "background")) {
        error_set(err, 400, "bad_request", "a background command takes no stdin; use a file");
        return NULL;
    }
    auto_json *view = holdings_resume(call, sandbox, err);
    json_t *shell = view ? find_shell(call, sandbox, view, err) : NULL;
    if (!shell)
        return NULL;
    *ret_process = JSON("{so s[ss] ss* sO* sb ss*}", "command", shell, "args", "-c",
                        call_text(call, "command"), "cwd", call_text(call, "cwd"), "env",
                        json_object_get(arguments, "env"), "sudo", json_bool_at(arguments, "sudo"),
                        "stdin", call_text(call, "stdin"));
    if (!call->grant->approval_ms)
        return TAKE(view);
    if (call_check(call, err) < 0 || consent_obtain(call, sandbox, *ret_process, err) < 0)
        return NULL;
    /* It may have stopped while the person thought. */
    return holdings_resume(call, sandbox, err);
}

struct started {
    char id[WORD_MAX], path[PATH_MAX];
    int64_t killed_at;     /* by its own timeout, on our monotonic clock */
    int64_t session_stops; /* in epoch ms */
};

static int start(struct tool_call *call, int64_t timeout_s, struct started *ret, struct error *err)
{
    auto_json *request = NULL;
    auto_json *view = prepare(call, &request, err);
    if (!view || call_check(call, err) < 0)
        return -1;
    json_object_set_new(request, "attachStdin",
                        json_boolean(json_object_del(request, "stdin") == 0));
    if (timeout_s)
        json_put_int(request, "timeout", timeout_s * 1000);
    if (!call->grant->allows_sudo)
        forbid_privileges(request);
    ret->killed_at = deadline_in(timeout_s * 1000);
    ret->session_stops = json_int_at(json_object_get(view, "sandbox"), "expiresAt");
    auto_json *reply =
        client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/cmd"), TAKE(request), err);
    if (!reply && !call->grant->allows_sudo && text_equal(err->code, "executable_not_found"))
        return fail_input(err, "no command can run: --no-sudo needs an image with " SETPRIV);
    if (!reply)
        return -1;
    TEXT_COPY(ret->id, json_text_at(json_object_get(reply, "command"), "id"));
    client_path(ret->path, VIEW_SESSION_PATH(view, "/cmd/"), ret->id, "");
    holdings_add_command(ret->id, call_text(call, "sandbox"), ret->path);
    /* Our own sandboxes end whole. */
    if (holdings_is_given(call_text(call, "sandbox")))
        janitor_note_request("POST", PATH("%s/kill", ret->path), JSON("{si}", "signal", SIGKILL));
    return 0;
}

/* Sending it again is safe, since its offset places it. */
static int send_input(struct tool_call *call, const char *path, struct error *err)
{
    const char *input = call_text(call, "stdin");
    if (!input)
        return 0;
    auto_buf encoded = {0};
    base64_encode(bytes_of_text(input), &encoded);
    auto_json *body = JSON("{ss si sb}", "data", buf_text(&encoded), "offset", 0, "close", true);
    auto_json *reply = NULL;
    call_begin_wait(call, "The command is running", NO_DEADLINE);
    do
        reply = client_call(&call->client, "POST", PATH("%s/stdin", path), json_incref(body), err);
    while (!reply && err->status == 504);
    call_end_wait(call);
    /* A command need not read all of its input. */
    return reply || err->status == 400 || err->status == 404 || err->status == 410 ? 0 : -1;
}

static void add_to_excerpts(void *excerpts, enum stream_record stream, struct bytes data)
{
    excerpt_add((struct excerpt *)excerpts + (stream == STREAM_STDERR), data);
}

static void put_excerpt(json_t *result, const char *stream, struct excerpt *excerpt)
{
    struct excerpt_parts parts = excerpt_split(excerpt);
    auto_buf text = {0};
    utf8_add_repaired(&text, parts.head);
    if (parts.left_out > 0) {
        buf_printf(&text,
                   "\n[... %" PRId64 " of %" PRId64 " bytes are left out here. To see them, call "
                   "read_output with commandId %s, stream %s and offset %zu ...]\n",
                   parts.left_out, excerpt->total, json_text_at(result, "commandId"), stream,
                   parts.head.len);
        if (!json_object_get(result, "leftOut"))
            json_object_set_new(result, "leftOut", json_array());
        json_array_append_new(json_object_get(result, "leftOut"),
                              JSON("{ss sI sI}", "stream", stream, "offset",
                                   (json_int_t)parts.head.len, "bytes",
                                   (json_int_t)parts.left_out));
    }
    utf8_add_repaired(&text, parts.tail);
    json_object_set_new(result, stream, json_stringn(buf_text(&text), text.len));
}

static void explain_signal(json_t *result, const struct started *command, int64_t timeout_s)
{
    int64_t code = json_int_at(result, "exitCode");
    if (code == 128 + SIGKILL && monotonic_ms() >= command->killed_at)
        json_object_set_new(result, "note",
                            json_sprintf("It was killed at its timeout of %" PRId64 " s. Give it a "
                                         "longer timeoutSeconds, or run it in the background.",
                                         timeout_s));
    else if (code > 128 && epoch_ms() >= command->session_stops - CLOCK_SLACK_MS)
        json_put_text(result, "note",
                      "The sandbox stopped at its time limit. The next call resumes it.");
}

static json_t *see_through(struct tool_call *call, const struct started *command,
                           struct excerpt excerpts[2], struct error *err)
{
    struct error ignored;
    if (send_input(call, command->path, err) < 0) {
        /* It must not wait for what cannot come. */
        send_signal(call, command->path, SIGKILL, &ignored);
        return NULL;
    }
    if (read_logs(call, command->path, true, add_to_excerpts, excerpts, err) == 0)
        return get_status(call, command->id, command->path, 0, err);
    if (call_check(call, &ignored) < 0)
        send_signal(call, command->path, SIGKILL, &ignored);
    error_prefix(err, "the command %s may still be running, which read_output tells", command->id);
    return NULL;
}

static json_t *run_command(struct tool_call *call, struct error *err)
{
    bool in_background = json_bool_at(call->arguments, "background");
    int64_t timeout_s = call_int(call, "timeoutSeconds", in_background ? 0 : DEFAULT_TIMEOUT_S);
    struct started command;
    if (start(call, timeout_s, &command, err) < 0)
        return NULL;
    /* Nobody would learn its id. */
    if (call_check(call, err) < 0) {
        send_signal(call, command.path, SIGKILL, &(struct error){0});
        return NULL;
    }
    if (in_background)
        return JSON("{ss ss}", "commandId", command.id, "status", "running");

    struct excerpt excerpts[2] = {0};
    json_t *result = see_through(call, &command, excerpts, err);
    for (size_t i = 0; i < ARRAY_LEN(excerpts); i++) {
        if (result)
            put_excerpt(result, streams[i], &excerpts[i]);
        excerpt_free(&excerpts[i]);
    }
    if (result)
        explain_signal(result, &command, timeout_s);
    return result;
}

const struct mcp_tool tool_run_command = {
    "run_command",
    "Run a command",
    "Runs a shell command in a sandbox, with bash if it has one, and returns the exit code and "
    "output. Each call is a new shell without a terminal: files last, but cd and exported "
    "variables do not. Long output is cut in the middle, and read_output has the rest. For a "
    "server or a long job set background, then use read_output and kill_command.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        {"command", MEMBER_TEXT, REQUIRED, "A command line, or a whole script.", .max = SCRIPT_MAX},
        {"cwd", MEMBER_TEXT, OPTIONAL, "The folder to run it in.", .max = PATH_MAX - 1},
        {"env", MEMBER_ENV, OPTIONAL, "Variables to set for it."},
        {"stdin", MEMBER_TEXT, OPTIONAL, "Text for its input, which is otherwise empty.",
         .max = MIB},
        {"timeoutSeconds", MEMBER_INT, OPTIONAL,
         "Kill it after this long. The default is 120, or none in the background.", 1,
         TIMEOUT_MAX_S},
        {"background", MEMBER_BOOL, OPTIONAL, "Return at once, and let it run on."},
        {"sudo", MEMBER_BOOL, IF_SUDO_IS_ALLOWED, "Run it as root."},
        {0},
    },
    (const struct member[]){
        STATUS_RESULTS,
        {"stdout", MEMBER_DATA, OPTIONAL},
        {"stderr", MEMBER_DATA, OPTIONAL},
        {"leftOut", MEMBER_LIST, OPTIONAL, "What was cut, for read_output.",
         .members =
             (const struct member[]){
                 {"stream", MEMBER_CHOICE, REQUIRED, .choices = streams},
                 {"offset", MEMBER_INT, REQUIRED},
                 {"bytes", MEMBER_INT, REQUIRED},
                 {0},
             }},
        {0},
    },
    run_command,
    TOOL_RUNS_CODE | TOOL_DESTROYS,
};

static void add_to_slices(void *slices, enum stream_record stream, struct bytes data)
{
    slice_add((struct slice *)slices + (stream == STREAM_STDERR), data);
}

static json_t *read_output(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "commandId");
    char path[PATH_MAX];
    if (holdings_find_command(id, path, err) < 0)
        return NULL;
    /* The status is read first: if it says "exited", the output that follows is all of it. */
    int64_t wait_s = call_int(call, "waitSeconds", 0);
    auto_json *result = get_status(call, id, path, wait_s ? deadline_in(wait_s * 1000) : 0, err);
    if (!result)
        return NULL;
    /* The other stream's has no room, and only counts. */
    struct slice slices[2] = {0};
    struct slice *page = &slices[text_equal(json_text_at(call->arguments, "stream"), "stderr")];
    page->offset = call_int(call, "offset", 0);
    page->limit = call_int(call, "limit", SLICE_DEFAULT);
    if (read_logs(call, path, false, add_to_slices, slices, err) < 0) {
        slice_free(page);
        return NULL;
    }
    int64_t offset;
    bool may_grow = text_equal(json_text_at(result, "status"), "running");
    struct bytes characters = slice_characters(page, may_grow, &offset);
    auto_buf text = {0};
    utf8_add_repaired(&text, characters);
    json_object_update_new(
        result, JSON("{ss% sI sb sI sI}", "output", buf_text(&text), text.len, "nextOffset",
                     (json_int_t)(offset + (int64_t)characters.len), "more", slice_has_more(page),
                     "stdoutBytes", (json_int_t)slices[0].total, "stderrBytes",
                     (json_int_t)slices[1].total));
    slice_free(page);
    return TAKE(result);
}

const struct mcp_tool tool_read_output = {
    "read_output",
    "Read a command's output",
    "Returns a command's status and one page of its stdout or stderr: to see what run_command "
    "cut, or to follow a background command. Go on from nextOffset to get only what is new.",
    (const struct member[]){
        COMMAND_ARGUMENT,
        {"stream", MEMBER_CHOICE, OPTIONAL, "The default is stdout.", .choices = streams},
        {"offset", MEMBER_INT, OPTIONAL, "The byte to start at.", 0, OFFSET_MAX},
        {"limit", MEMBER_INT, OPTIONAL, "The most bytes to return; 32768 by default.", SLICE_MIN,
         SLICE_MAX},
        {"waitSeconds", MEMBER_INT, OPTIONAL, "First wait up to this long for the command to end.",
         0, WAIT_MAX_S},
        {0},
    },
    (const struct member[]){
        STATUS_RESULTS,
        {"output", MEMBER_DATA, REQUIRED},
        {"nextOffset", MEMBER_INT, REQUIRED},
        {"more", MEMBER_BOOL, REQUIRED, "There is another page already."},
        {"stdoutBytes", MEMBER_INT, REQUIRED},
        {"stderrBytes", MEMBER_INT, REQUIRED},
        {0},
    },
    read_output,
    TOOL_READS_ONLY,
};

static json_t *kill_command(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "commandId");
    char path[PATH_MAX];
    if (holdings_find_command(id, path, err) < 0 ||
        send_signal(call, path, json_bool_at(call->arguments, "force") ? SIGKILL : SIGTERM, err) <
            0)
        return NULL;
    return get_status(call, id, path, deadline_in(KILL_WAIT_MS), err);
}

const struct mcp_tool tool_kill_command = {
    "kill_command",
    "Kill a command",
    "Sends SIGTERM to a background command and its children, and waits up to 10 seconds for it to "
    "end. Its output stays readable.",
    (const struct member[]){
        COMMAND_ARGUMENT,
        {"force", MEMBER_BOOL, OPTIONAL, "Send SIGKILL instead."},
        {0},
    },
    (const struct member[]){STATUS_RESULTS, {0}},
    kill_command,
    TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};
