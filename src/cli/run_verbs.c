/* Verbs that start a sandbox, run a command in one, or both. */
#include <stdio.h>
#include <sys/stat.h>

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
#include "cli/transfer.h"
#include "cli/values.h"

/* A lost sandbox breaks its streams a moment before the daemon has recorded why. */
#define SETTLE_MS 200

static const char *const shell_argv[] = {"sh", "-c",
                                         "command -v bash >/dev/null && exec bash; exec sh", NULL};

static const struct flag terminal_flags[] = {
    {"interactive", 'i', NULL, "give the command a terminal, if stdin is one"},
    {"tty", 't', NULL, "the same as --interactive"},
    {0},
};

static const struct flag extension_flags[] = {
    {"no-extend-timeout", 0, NULL, "let the sandbox time out under an open terminal"},
    {0},
};

static const struct flag exec_flags[] = {
    {"timeout", 0, "TIME", "kill the command after this long", "timeout", VALUE_DURATION},
    {"detach", 'd', NULL, "print the command's id and return; see `sandlot logs`"},
    {"json", 0, NULL, "with --detach, print the command as JSON"},
    {0},
};

/* A verb that has no command word runs a shell. */
static json_t *verb_command(const struct args *args, struct error *err)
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

static int run_in(struct client *client, const struct args *args, const json_t *view,
                  const json_t *command, struct error *err)
{
    signals_hold();
    int code =
        asks_for_terminal(args) && isatty(STDIN_FILENO)
            ? terminal_run(client, view, command, !args_value(args, "no-extend-timeout"), err)
            : attach_run(client, view_session_id(view), command, err);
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

/* Finds every mistake that it can before a sandbox exists. */
static json_t *plan_sandbox(const struct args *args, bool with_env, struct error *err)
{
    const char *folder = args_value(args, "copy");
    struct stat status;
    if (folder && (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode))) {
        error_set(err, 400, USAGE_ERROR, "--copy needs a folder, not \"%s\"", folder);
        return NULL;
    }
    auto_json *config = create_request(args, err);
    if (!config || (with_env && json_object_set_new(config, "env", env_from_flags(args, err)) < 0))
        return NULL;
    return TAKE(config);
}

static json_t *create_sandbox(struct client *client, json_t *config, struct error *err)
{
    const char *path = json_object_get(config, "runtime") ? "/v2/sandboxes" : "/v3/sandboxes";
    return client_call(client, "POST", path, json_incref(config), err);
}

static json_t *find_or_create(struct client *client, const char *name, json_t *config,
                              struct error *err)
{
    json_t *view = name ? resume_sandbox(client, name, err) : NULL;
    if (view && !has_requested_policy(json_object_get(view, "sandbox"), config))
        log_line("%s exists, and keeps its own policy; `sandlot config network-policy` changes it",
                 name);
    if (view || (name && err->status != 404))
        return view;
    view = create_sandbox(client, config, err);
    /* Someone else may have created it meanwhile. */
    return !view && name && strstr(err->message, "already exists")
               ? resume_sandbox(client, name, err)
               : view;
}

/* On stderr, since stdout is the name's or the command's. */
static void announce_ports(const struct args *args, const json_t *view)
{
    if (args_value(args, "silent") || args_value(args, "json"))
        return;
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(view, "routes"), i, route)
        log_line("port %d is at %s", (int)json_int_at(route, "port"), json_text_at(route, "url"));
}

static int copy_project(struct client *client, const struct args *args, const json_t *view,
                        struct error *err)
{
    const char *folder = args_value(args, "copy");
    if (!folder)
        return 0;
    struct progress progress = progress_begin(args_value(args, "silent"));
    struct guest_path target = {client, view, "."};
    int result = transfer_in(folder, true, &target, &progress, err);
    progress_end(&progress);
    return result;
}

/* Stops or removes the sandbox, and returns the exit code that is left of `code`. */
static int end_sandbox(struct client *client, const json_t *view, bool removes, int code,
                       struct error *err)
{
    struct error cleanup;
    auto_json *reply = (removes ? remove_sandbox : stop_sandbox)(client, view_name(view), &cleanup);
    if (reply || cleanup.status == 404)
        return code;
    log_line("could not %s %s: %s", removes ? "remove" : "stop", view_name(view), cleanup.message);
    return code == 0 ? fail(err, 500, REPORTED_ERROR, "%s", cleanup.message) : code;
}

static int create(const struct home *home, const struct args *args, struct error *err)
{
    bool connects = args_value(args, "connect");
    auto_json *config = plan_sandbox(args, true, err);
    auto_json *shell = config ? verb_command(args, err) : NULL;
    auto_client client = {0};
    if (!shell || connect_server(home, args, &client, err) < 0 ||
        allow_secret_domains(&client, args, config, err) < 0)
        return -1;
    if (args_value(args, "copy"))
        signals_hold();
    auto_json *view = create_sandbox(&client, config, err);
    if (!view)
        return -1;
    if (copy_project(&client, args, view, err) < 0)
        return end_sandbox(&client, view, true, -1, err);
    auto_json *sandbox = view_sandbox_with_routes(view);
    if (args_value(args, "json"))
        print_json(sandbox);
    else if (!args_value(args, "silent"))
        print_line(view_name(view));
    fflush(stdout);
    announce_ports(args, view);
    return connects ? run_in(&client, args, view, shell, err) : 0;
}

const struct verb verb_create = {
    .name = "create",
    .summary = "Start a sandbox and print its name",
    .flags = {(const struct flag[]){{"connect", 0, NULL, "then open a shell in it"}, {0}},
              extension_flags, env_flags, CREATE_FLAGS, json_flags},
    .run = create,
};

static int shell_first(struct client *client, const struct args *args, const json_t *view,
                       struct error *err)
{
    if (!isatty(STDIN_FILENO))
        return fail_usage(err, "--connect needs a terminal");
    auto_json *shell = command_request(args, shell_argv, err);
    return shell ? terminal_run(client, view, shell, !args_value(args, "no-extend-timeout"), err)
                 : -1;
}

/* Serves `run` and `sh`. Only `run` takes an existing sandbox, or deletes one unasked. */
static int run(const struct home *home, const struct args *args, struct error *err)
{
    const char *name = args_value(args, "name");
    bool is_shell = !args->verb->command_word, stops = args_value(args, "stop");
    bool removes = args_value(args, "rm") || (!is_shell && !name && !stops);
    if (stops && removes)
        return fail_usage(err, "--rm and --stop exclude each other");
    auto_json *config = plan_sandbox(args, is_shell, err);
    auto_json *command = config ? verb_command(args, err) : NULL;
    auto_client client = {0};
    if (!command || connect_server(home, args, &client, err) < 0 ||
        allow_secret_domains(&client, args, config, err) < 0)
        return -1;
    if (removes)
        json_object_set_new(config, "persistent", json_false());

    /* Before the sandbox exists, so that no signal can make us leave it behind. */
    signals_begin_wait("the sandbox is still starting; once more to leave without cleaning up");
    auto_json *view = find_or_create(&client, is_shell ? NULL : name, config, err);
    signals_end_wait();
    if (!view)
        return -1;
    if (!removes && !name && !args_value(args, "silent"))
        log_line("the sandbox is %s", view_name(view));
    announce_ports(args, view);
    int code = signals_check(err) < 0 ? -1 : copy_project(&client, args, view, err);
    if (code == 0 && args_value(args, "connect"))
        code = MIN(shell_first(&client, args, view, err), 0);
    if (code == 0)
        code = run_in(&client, args, view, command, err);
    return stops || removes ? end_sandbox(&client, view, removes, code, err) : code;
}

static const struct flag ending_flags[] = {
    {"rm", 0, NULL, "delete the sandbox afterwards, even a named one"},
    {"stop", 0, NULL, "stop the sandbox afterwards, and keep its files"},
    {0},
};

const struct verb verb_run = {
    .name = "run",
    .words = "-- COMMAND [ARG...]",
    .summary = "Run a command in a new sandbox",
    .details = "The sandbox is deleted afterwards. With --name it stays, and one that has that\n"
               "name already is used as it is. The exit code is the command's; 127 says that it\n"
               "was not found, and 125 that Sandlot failed.\n",
    .flags = {ending_flags,
              (const struct flag[]){{"connect", 0, NULL, "open a shell before the command runs"},
                                    {0}},
              env_flags, command_flags, terminal_flags, extension_flags, CREATE_FLAGS},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .command_word = 1,
    .passes_exit_code = true,
    .run = run,
};

const struct verb verb_sh = {
    .name = "sh",
    .summary = "Open a shell in a new sandbox",
    .details = "The sandbox runs on afterwards, until its timeout.\n",
    .flags = {ending_flags, env_flags, command_flags, extension_flags, CREATE_FLAGS},
    .passes_exit_code = true,
    .run = run,
};
