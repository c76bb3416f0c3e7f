#include "mcp/janitor.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread.h"

#define ARRIVAL_MS 120000
#define RETRY_MS 250
/* For a daemon that is restarting, or a project at its rate limit. */
#define RETRIES_MS 10000
/* Against a server that never answers. */
#define LIFETIME_S 900

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int notes_fd = -1;
static pid_t janitor;

/* Takes `chore`, which is NULL to forget one. */
static void note(const char *key, json_t *chore)
{
    auto_json *entry = JSON("{ss so*}", "key", key, "chore", chore);
    auto_buf line = {0};
    json_append(entry, &line);
    buf_add_text(&line, "\n");
    HOLD(&lock);
    if (notes_fd >= 0 && io_write_all(notes_fd, buf_bytes(&line), NO_DEADLINE) < 0)
        log_line("the process that cleans up is gone: %m");
}

static json_t *chore_for(struct pin pin)
{
    return JSON("{ss sI}", "name", pin.name, "createdAt", (json_int_t)pin.created_at);
}

void janitor_note_sandbox(struct pin pin, bool is_coming)
{
    json_t *chore = chore_for(pin);
    json_object_set_new(chore, "isComing", json_boolean(is_coming));
    note(pin.name, chore);
}

void janitor_note_port(struct pin pin, int64_t port)
{
    json_t *chore = chore_for(pin);
    json_put_int(chore, "port", port);
    note(PATH("%s:%d", pin.name, (int)port), chore);
}

void janitor_note_request(const char *method, const char *path, json_t *body)
{
    note(path, JSON("{ss so*}", "method", method, "body", body));
}

void janitor_forget(const char *key)
{
    note(key, NULL);
}

static json_t *read_chores(void)
{
    json_t *chores = json_object();
    auto_free char *line = NULL;
    size_t capacity = 0;
    for (ssize_t len; (len = getline(&line, &capacity, stdin)) > 0;) {
        auto_json *entry = json_parse_object(bytes_of(line, (size_t)len));
        if (json_object_get(entry, "chore"))
            json_object_set(chores, json_text_at(entry, "key"), json_object_get(entry, "chore"));
        else
            json_object_del(chores, json_text_at(entry, "key"));
    }
    return chores;
}

static int keep_sandbox(struct client *client, const json_t *view, struct error *err)
{
    auto_json *stopped = client_call(client, "POST", VIEW_SESSION_PATH(view, "/stop"), NULL, err);
    if (stopped)
        log_line("kept the sandbox %s", pin_of(json_object_get(view, "sandbox")).name);
    return stopped ? 0 : -1;
}

static int end_sandbox(const struct grant *grant, struct client *client, const json_t *chore,
                       struct error *err)
{
    int64_t deadline = json_bool_at(chore, "isComing") ? deadline_in(ARRIVAL_MS) : 0;
    auto_json *view = NULL;
    while (!(view = pinned_get(client, pin_of(chore), err)) && err->status == 404 &&
           monotonic_ms() < deadline)
        sleep_ms(RETRY_MS);
    if (!view)
        return -1;
    return grant->keeps_sandboxes ? keep_sandbox(client, view, err)
                                  : pinned_delete(client, pin_of(chore), err);
}

static int do_chore(const struct grant *grant, const char *key, const json_t *chore,
                    struct error *err)
{
    auto_client client = {0};
    if (grant_connect(grant, &client, err) < 0)
        return -1;
    auto_json *reply = NULL;
    if (json_object_get(chore, "method"))
        reply = client_call(&client, json_text_at(chore, "method"), key,
                            json_incref(json_object_get(chore, "body")), err);
    else if (json_object_get(chore, "port"))
        reply = pinned_set_port(&client, pin_of(chore), json_int_at(chore, "port"), false, err);
    else if (end_sandbox(grant, &client, chore, err) == 0)
        return 0;
    /* Each of these says that there is nothing left to undo. */
    return reply || err->status == 404 || err->status == 409 || err->status == 410 ||
                   err->status == 422
               ? 0
               : -1;
}

static bool do_chores(const struct grant *grant, json_t *chores)
{
    bool all_done = true;
    int64_t deadline = NO_DEADLINE;
    const char *key;
    json_t *chore;
    json_object_foreach (chores, key, chore) {
        for (struct error err; do_chore(grant, key, chore, &err) < 0; sleep_ms(RETRY_MS)) {
            deadline = MIN(deadline, deadline_in(RETRIES_MS));
            if ((err.status >= 500 || err.status == 429) && monotonic_ms() < deadline)
                continue;
            log_line("could not clean up %s: %s", key, err.message);
            all_done = false;
            break;
        }
    }
    return all_done;
}

/* It keeps the server's blocked signals, and leaves its process group and its protocol's pipes. */
static int run_janitor(const struct grant *grant, int notes)
{
    setsid();
    if (dup2(notes, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return EXIT_FAILURE;
    auto_json *chores = read_chores();
    alarm(LIFETIME_S);
    return do_chores(grant, chores) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int janitor_start(const struct grant *grant, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_internal(err, "create a pipe: %m");
    auto_fd reader = ends[0];
    auto_fd writer = ends[1];
    janitor = fork();
    if (janitor < 0)
        return fail_internal(err, "start a process: %m");
    if (janitor == 0) {
        fd_drop(&writer);
        _exit(run_janitor(grant, reader));
    }
    notes_fd = fd_take(&writer);
    return 0;
}

int janitor_finish(struct error *err)
{
    HOLD(&lock);
    fd_drop(&notes_fd);
    if (process_wait(janitor) != 0)
        return fail_internal(err, "not all was cleaned up; `sandlot ls --all` shows what is left");
    return 0;
}
