/* The tool that runs a command. */
#include <inttypes.h>
#include <signal.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "mcp/consent.h"
#include "mcp/excerpt.h"
#include "mcp/holdings.h"
#include "mcp/janitor.h"
#include "mcp/started.h"

#define SCRIPT_MAX (128 * KIB - 1)
#define DEFAULT_TIMEOUT_S 120
#define TIMEOUT_MAX_S 86400
/* A session's deadline runs on another clock than ours. */
#define CLOCK_SLACK_MS 1000
#define BASH "/bin/bash"
/* By whole paths, since the default user can write to the first folders of PATH. */
#define SETPRIV "/usr/bin/setpriv"
#define ENV "/usr/bin/env"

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
        started_signal(call, command->path, SIGKILL, &ignored);
        return NULL;
    }
    if (started_read_logs(call, command->path, true, add_to_excerpts, excerpts, err) == 0)
        return started_status(call, command->id, command->path, 0, err);
    if (call_check(call, &ignored) < 0)
        started_signal(call, command->path, SIGKILL, &ignored);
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
        started_signal(call, command.path, SIGKILL, &(struct error){0});
        return NULL;
    }
    if (in_background)
        return JSON("{ss ss}", "commandId", command.id, "status", "running");

    struct excerpt excerpts[2] = {0};
    json_t *result = see_through(call, &command, excerpts, err);
    for (size_t i = 0; i < ARRAY_LEN(excerpts); i++) {
        if (result)
            put_excerpt(result, started_streams[i], &excerpts[i]);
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
                 {"stream", MEMBER_CHOICE, REQUIRED, .choices = started_streams},
                 {"offset", MEMBER_INT, REQUIRED},
                 {"bytes", MEMBER_INT, REQUIRED},
                 {0},
             }},
        {0},
    },
    run_command,
    TOOL_RUNS_CODE | TOOL_DESTROYS,
};
