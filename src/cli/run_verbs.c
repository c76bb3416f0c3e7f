/* Verbs that start a sandbox, and may then run a command in it. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/exec_verbs.h"
#include "cli/images.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/transfer.h"
#include "cli/values.h"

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

static json_t *create_sandbox(struct client *client, const struct args *args, json_t *config,
                              struct error *err)
{
    const char *path = json_object_get(config, "runtime") ? "/v2/sandboxes" : "/v3/sandboxes";
    return call_with_image(client, "POST", path, config, args_value(args, "silent"), err);
}

static json_t *find_or_create(struct client *client, const struct args *args, const char *name,
                              json_t *config, struct error *err)
{
    json_t *view = name ? resume_sandbox(client, name, err) : NULL;
    if (view && !has_requested_policy(json_object_get(view, "sandbox"), config))
        log_line("%s exists, and keeps its own policy; `sandlot config network-policy` changes it",
                 name);
    if (view || (name && err->status != 404))
        return view;
    view = create_sandbox(client, args, config, err);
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

static int hand_over(struct client *client, const struct args *args, const json_t *view,
                     const json_t *shell, struct error *err)
{
    auto_json *sandbox = view_sandbox_with_routes(view);
    if (args_value(args, "json"))
        print_json(sandbox);
    else if (!args_value(args, "silent"))
        print_line(view_name(view));
    fflush(stdout);
    announce_ports(args, view);
    return args_value(args, "connect") ? run_in(client, args, view, shell, err) : 0;
}

static int create(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *config = plan_sandbox(args, true, err);
    auto_json *shell = config ? verb_command(args, err) : NULL;
    auto_client client = {0};
    if (!shell || connect_server(home, args, &client, err) < 0 ||
        allow_secret_domains(&client, args, config, err) < 0)
        return -1;
    if (args_value(args, "copy"))
        signals_hold();
    auto_json *view = create_sandbox(&client, args, config, err);
    if (!view)
        return -1;
    if (copy_project(&client, args, view, err) < 0)
        return end_sandbox(&client, view, true, -1, err);
    return hand_over(&client, args, view, shell, err);
}

static const struct flag connect_flags[] = {{"connect", 0, NULL, "then open a shell in it"}, {0}};

const struct verb verb_create = {
    .name = "create",
    .summary = "Start a sandbox and print its name",
    .flags = {connect_flags, extension_flags, env_flags, CREATE_FLAGS, json_flags},
    .run = create,
};

static void warn_if_running(struct client *client, const char *source)
{
    auto_json *view = get_sandbox(client, source, &(struct error){0});
    const json_t *sandbox = json_object_get(view, "sandbox");
    if (sandbox_is_running(sandbox))
        log_line("%s is running, and the fork has the files of its %s; --live takes them as they "
                 "are now",
                 source, *json_text_at(sandbox, "currentSnapshotId") ? "last snapshot" : "image");
}

static int fork_sandbox(const struct home *home, const struct args *args, struct error *err)
{
    const char *source = args->words[0];
    auto_json *config = json_object();
    for (const struct flag *const *table = args->verb->flags; *table; table++)
        if (values_put(config, args, *table, err) < 0)
            return -1;
    if ((args_value(args, "env") || args_value(args, "env-file")) &&
        json_object_set_new(config, "env", env_from_flags(args, err)) < 0)
        return -1;
    auto_json *shell = verb_command(args, err);
    auto_client client = {0};
    if (!shell || check_policy(args, err) < 0 || connect_server(home, args, &client, err) < 0 ||
        allow_secret_domains(&client, args, config, err) < 0)
        return -1;
    auto_json *view = call_with_image(&client, "POST", SANDBOX_PATH(source, "/fork"), config,
                                      args_value(args, "silent"), err);
    if (!view)
        return -1;
    if (!args_value(args, "live") && !args_value(args, "silent"))
        warn_if_running(&client, source);
    return hand_over(&client, args, view, shell, err);
}

static const struct flag fork_flags[] = {
    {"live", 0, NULL, "take a running source's files as they are now", "live", .none = "true"},
    {"name", 0, "NAME", "the new sandbox's name", "name"},
    {"non-persistent", 0, NULL, "discard its files when it stops", "persistent", .none = "false"},
    {"silent", 0, NULL, "do not print its name or its URLs"},
    {0},
};

const struct verb verb_fork = {
    .name = "fork",
    .words = "NAME",
    .summary = "Start a copy of a sandbox and print its name",
    .details = "The copy has the source's current snapshot, and its config but for the mounts.\n"
               "A flag replaces that part of the config whole, as -e does all the variables.\n",
    .flags = {fork_flags, connect_flags, extension_flags, env_flags, tag_flags, config_flags,
              policy_flags, secret_flags, port_flags, mount_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = fork_sandbox,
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
    auto_json *view = find_or_create(&client, args, is_shell ? NULL : name, config, err);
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
               "was not found, 126 that it cannot be executed, and 125 that Sandlot failed.\n",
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
