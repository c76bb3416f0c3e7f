/* Verbs that run a command. */
#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/attach.h"
#include "cli/sandbox_flags.h"
#include "cli/sandbox_verbs.h"

/* A lost sandbox breaks its streams a moment before the daemon has recorded why. */
#define SETTLE_MS 200

static json_t *resume(struct client *client, const char *name, struct error *err)
{
    auto_buf path = {0};
    client_sandbox_path(name, &path);
    buf_add_text(&path, "?resume=true");
    return client_call(client, "GET", path.data, NULL, err);
}

static const char *session_of(const json_t *view)
{
    return json_text_at(json_object_get(view, "session"), "id");
}

static const char *name_of(const json_t *view)
{
    return json_text_at(json_object_get(view, "sandbox"), "name");
}

/* Without this, a command that the sandbox's end cut short would seem to die for no reason. */
static void explain_end(struct client *client, const json_t *view)
{
    struct error ignored;
    auto_json *reply = client_call(
        client, "GET", PATH("/v2/sandboxes/sessions/%s", session_of(view)), NULL, &ignored);
    const json_t *session = json_object_get(reply, "session");
    if (*json_text_at(session, "stopDetail"))
        log_line("%s: %s", name_of(view), json_text_at(session, "stopDetail"));
    else if (session &&
             epoch_ms() >= json_int_at(session, "startedAt") + json_int_at(session, "timeout"))
        log_line("%s reached its timeout of %d s; --timeout sets a longer one at creation",
                 name_of(view), (int)(json_int_at(session, "timeout") / 1000));
}

static int run_in(struct client *client, const json_t *view, const json_t *command,
                  struct error *err)
{
    int code = attach_run(client, session_of(view), command, err);
    if (code < 0 && text_equal(err->code, "sandbox_stream_closed"))
        sleep_ms(SETTLE_MS);
    if (code < 0 || code == 128 + SIGTERM || code == 128 + SIGKILL)
        explain_end(client, view);
    return code;
}

static int exec(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *command = command_request(args, args->words + 1, err);
    auto_client client = {0};
    if (!command || put_duration(args, "timeout", command, "timeout", err) < 0 ||
        connect_daemon(home, &client, err) < 0)
        return -1;
    auto_json *view = resume(&client, args->words[0], err);
    if (!view)
        return -1;
    attach_hold_signals();
    return run_in(&client, view, command, err);
}

const struct verb verb_exec = {
    .name = "exec",
    .words = "NAME -- COMMAND [ARG...]",
    .summary = "Run a command in a sandbox, which resumes if it has stopped",
    .flags = {env_flags, command_flags,
              (const struct flag[]){{"timeout", 0, "TIME", "kill the command after this long"},
                                    {0}}},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .command_word = 2,
    .run = exec,
};

static json_t *find_or_create(struct client *client, const char *name, json_t *config,
                              struct error *err)
{
    json_t *view = name ? resume(client, name, err) : NULL;
    if (view || (name && err->status != 404))
        return view;
    view = client_call(client, "POST", "/v3/sandboxes", json_incref(config), err);
    /* Someone else may have created it meanwhile. */
    return !view && name && strstr(err->message, "already exists") ? resume(client, name, err)
                                                                   : view;
}

static int run(const struct home *home, const struct args *args, struct error *err)
{
    const char *name = args_value(args, "name");
    bool stops = args_value(args, "stop"), removes = args_value(args, "rm") || (!name && !stops);
    if (stops && removes)
        return fail_usage(err, "--rm and --stop exclude each other");
    auto_json *config = create_request(args, err);
    auto_json *command = config ? command_request(args, args->words, err) : NULL;
    auto_client client = {0};
    if (!command || connect_daemon(home, &client, err) < 0)
        return -1;
    if (removes)
        json_object_set_new(config, "persistent", json_false());

    /* Before the sandbox exists, so that no signal can make us leave it behind. */
    attach_hold_signals();
    auto_json *view = find_or_create(&client, name, config, err);
    if (!view)
        return -1;
    if (stops && !name)
        log_line("the sandbox is %s", name_of(view));
    int code = run_in(&client, view, command, err);
    if (!stops && !removes)
        return code;

    struct error cleanup;
    auto_json *reply = (removes ? remove_sandbox : stop_sandbox)(&client, name_of(view), &cleanup);
    if (reply || cleanup.status == 404)
        return code;
    log_line("could not %s %s: %s", removes ? "remove" : "stop", name_of(view), cleanup.message);
    return code == 0 ? fail(err, 500, REPORTED_ERROR, "%s", cleanup.message) : code;
}

const struct verb verb_run = {
    .name = "run",
    .words = "-- COMMAND [ARG...]",
    .summary = "Run a command in a new sandbox",
    .details = "The sandbox is deleted afterwards. With --name it stays, and one that has that\n"
               "name already is used as it is. The exit code is the command's; 127 says that it\n"
               "was not found, and 125 that Sandlot failed.\n",
    .flags = {create_flags, env_flags, command_flags,
              (const struct flag[]){
                  {"rm", 0, NULL, "delete the sandbox afterwards, even a named one"},
                  {"stop", 0, NULL, "stop the sandbox afterwards, and keep its files"},
                  {0}}},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .command_word = 1,
    .run = run,
};
