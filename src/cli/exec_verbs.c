#include "cli/exec_verbs.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/attach.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/values.h"

/* A lost sandbox breaks its streams a moment before the daemon has recorded why. */
#define SETTLE_MS 200
/* As in a shell. */
#define EXIT_NOT_EXECUTABLE 126

const char *const shell_argv[] = {"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh",
                                  NULL};

const struct flag terminal_flags[] = {
    {"interactive", 'i', NULL, "give the command a terminal, if stdin is one"},
    {"tty", 't', NULL, "the same as --interactive"},
    {0},
};

const struct flag extension_flags[] = {
    {"no-extend-timeout", 0, NULL, "let the sandbox time out under an open terminal"},
    {0},
};

static const struct flag exec_flags[] = {
    {"timeout", 0, "TIME", "kill the command after this long", "timeout", VALUE_DURATION},
    {"detach", 'd', NULL, "print the command's id and return; see `sandlot logs`"},
    {"json", 0, NULL, "with --detach, print the command as JSON"},
    {0},
};

json_t *verb_command(const struct args *args, struct error *err)
{
    size_t word = args->verb->command_word;
    return command_request(args, word ? args->words + word - 1 : shell_argv, err);
}

static bool asks_for_terminal(const struct args *args)
{
    return !args->verb->command_word || args_value(args, "interactive") || args_value(args, "tty");
}

/* Without this, a command that the sandbox's end cut short would seem to die for no reason. */
static void explain_end(struct client *client, const json_t *view)
{
    struct error ignored;
    auto_json *reply =
        client_call(client, "GET", SESSION_PATH(view_session_id(view), ""), NULL, &ignored);
    const json_t *session = json_object_get(reply, "session");
    if (*json_text_at(session, "stopDetail"))
        log_line("%s: %s", view_name(view), json_text_at(session, "stopDetail"));
    else if (session && epoch_ms() >= session_deadline(session))
        log_line("%s reached its timeout of %d s; --timeout sets a longer one at creation",
                 view_name(view), (int)(json_int_at(session, "timeout") / 1000));
}

int run_in(struct client *client, const struct args *args, const json_t *view,
           const json_t *command, struct error *err)
{
    signals_hold();
    int64_t began = monotonic_ms(), limit = json_int_at(command, "timeout");
    int code =
        asks_for_terminal(args) && isatty(STDIN_FILENO)
            ? terminal_run(client, view, command, !args_value(args, "no-extend-timeout"), err)
            : attach_run(client, view_session_id(view), command, err);
    /* The API has no code of its own for this, and a released one cannot change. */
    if (code < 0 && err->status == 400 && text_after(err->message, "cannot execute ")) {
        log_line("%s", err->message);
        return EXIT_NOT_EXECUTABLE;
    }
    if (code == 128 + SIGKILL && limit > 0 && monotonic_ms() - began >= limit) {
        log_line("the command was killed at its --timeout of %s", args_value(args, "timeout"));
        return code;
    }
    if (code < 0 && text_equal(err->code, "sandbox_stream_closed"))
        sleep_ms(SETTLE_MS);
    if (code < 0 || code == 128 + SIGTERM || code == 128 + SIGKILL || code == 128 + SIGHUP)
        explain_end(client, view);
    return code;
}

static int detach(struct client *client, const struct args *args, const json_t *view,
                  json_t *command, struct error *err)
{
    auto_json *reply = client_call(client, "POST", SESSION_PATH(view_session_id(view), "/cmd"),
                                   json_incref(command), err);
    if (!reply)
        return -1;
    const json_t *started = json_object_get(reply, "command");
    if (args_value(args, "json"))
        print_json(started);
    else
        print_line(json_text_at(started, "id"));
    return 0;
}

static int exec(const struct home *home, const struct args *args, struct error *err)
{
    bool detaches = args_value(args, "detach");
    if (asks_for_terminal(args) && (detaches || args_value(args, "timeout")))
        return fail_usage(err, "a terminal excludes --detach and --timeout");
    if (args_value(args, "json") && !detaches)
        return fail_usage(err, "--json needs --detach");
    auto_json *command = verb_command(args, err);
    auto_client client = {0};
    if (!command || values_put(command, args, exec_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *view = resume_sandbox(&client, args->words[0], err);
    if (!view)
        return -1;
    return detaches ? detach(&client, args, view, command, err)
                    : run_in(&client, args, view, command, err);
}

const struct verb verb_exec = {
    .name = "exec",
    .words = "NAME -- COMMAND [ARG...]",
    .summary = "Run a command in a sandbox, which resumes if it has stopped",
    .flags = {env_flags, command_flags, exec_flags, terminal_flags, extension_flags},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .command_word = 2,
    .passes_exit_code = true,
    .run = exec,
};

const struct verb verb_connect = {
    .name = "connect",
    .aliases = {"ssh", "shell"},
    .words = "NAME",
    .summary = "Open a shell in a sandbox, which resumes if it has stopped",
    .flags = {env_flags, command_flags, extension_flags,
              (const struct flag[]){
                  {"timeout", 0, "TIME", "refused, as a shell has no time limit of its own"}, {0}}},
    .min_words = 1,
    .max_words = 1,
    .passes_exit_code = true,
    .run = exec,
};
