/* Verbs that manage sandboxes. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/sandbox_flags.h"
#include "cli/sandbox_verbs.h"

json_t *stop_sandbox(struct client *client, const char *name, struct error *err)
{
    auto_buf path = {0};
    client_sandbox_path(name, &path);
    auto_json *found = client_call(client, "GET", path.data, NULL, err);
    if (!found)
        return NULL;
    const char *session = json_text_at(json_object_get(found, "session"), "id");
    return client_call(client, "POST", PATH("/v2/sandboxes/sessions/%s/stop", session), NULL, err);
}

json_t *remove_sandbox(struct client *client, const char *name, struct error *err)
{
    auto_buf path = {0};
    client_sandbox_path(name, &path);
    buf_add_text(&path, "?deleteOrphanSnapshots=true");
    return client_call(client, "DELETE", path.data, NULL, err);
}

static int create(const struct home *home, const struct args *args, struct error *err)
{
    auto_json *request = create_request(args, err);
    auto_client client = {0};
    if (!request || json_object_set_new(request, "env", env_from_flags(args, err)) < 0 ||
        connect_daemon(home, &client, err) < 0)
        return -1;
    auto_json *created = client_call(&client, "POST", "/v3/sandboxes", TAKE(request), err);
    if (!created)
        return -1;
    const json_t *sandbox = json_object_get(created, "sandbox");
    if (args_value(args, "json"))
        print_json(sandbox);
    else
        puts(json_text_at(sandbox, "name"));
    return 0;
}

const struct verb verb_create = {
    .name = "create",
    .words = "",
    .summary = "Start a sandbox and print its name",
    .flags = {create_flags, env_flags, json_flags},
    .run = create,
};

/* A failure with one name does not keep the others from their turn. */
static int apply_to_each(const struct home *home, const struct args *args,
                         json_t *(*action)(struct client *, const char *, struct error *),
                         struct error *err)
{
    auto_client client = {0};
    if (connect_daemon(home, &client, err) < 0)
        return -1;
    auto_json *done = json_array();
    for (size_t i = 0; i < args->word_count; i++) {
        auto_json *reply = action(&client, args->words[i], err);
        if (reply)
            json_array_append(done, json_object_get(reply, "sandbox"));
        else
            log_line("%s", err->message);
    }
    if (args_value(args, "json"))
        print_json(done);
    return json_array_size(done) == args->word_count ? 0 : 1;
}

static int stop(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, stop_sandbox, err);
}

const struct verb verb_stop = {
    .name = "stop",
    .words = "NAME...",
    .summary = "Stop sandboxes; persistent ones keep their files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = stop,
};

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, remove_sandbox, err);
}

const struct verb verb_rm = {
    .name = "rm",
    .alias = "remove",
    .words = "NAME...",
    .summary = "Delete sandboxes and their files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};

static json_t *fetch_all(struct client *client, struct error *err)
{
    auto_json *all = json_array();
    auto_buf cursor = {0};
    do {
        auto_json *page = client_call(
            client, "GET", PATH("/v2/sandboxes?limit=1000%s", buf_text(&cursor)), NULL, err);
        if (!page)
            return NULL;
        json_array_extend(all, json_object_get(page, "sandboxes"));
        const char *next = json_text_at(json_object_get(page, "pagination"), "next");
        buf_clear(&cursor);
        buf_add_text(&cursor, *next ? "&cursor=" : "");
        percent_encode(next, &cursor);
    } while (cursor.len > 0);
    return TAKE(all);
}

static const char *format_span(int64_t ms, char out[32])
{
    static const struct {
        int64_t seconds;
        char unit;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    int64_t seconds = MAX(ms, 0) / 1000;
    size_t i = 0;
    while (units[i].seconds > 1 && seconds < 2 * units[i].seconds)
        i++;
    snprintf(out, 32, "%" PRId64 "%c", seconds / units[i].seconds, units[i].unit);
    return out;
}

static void print_table(const json_t *sandboxes)
{
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        width = MAX(width, (int)strlen(json_text_at(json_array_get(sandboxes, i), "name")));
    printf("%-*s  %-8s  %5s  %9s  %5s  %s\n", width, "NAME", "STATUS", "VCPUS", "MEMORY", "AGE",
           "STOPS IN");
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        const json_t *it = json_array_get(sandboxes, i);
        int64_t expires_at = json_int_at(it, "expiresAt");
        char age[32], left[32];
        printf("%-*s  %-8s  %5" PRId64 "  %6" PRId64 " MB  %5s  %s\n", width,
               json_text_at(it, "name"), json_text_at(it, "status"), json_int_at(it, "vcpus"),
               json_int_at(it, "memory"),
               format_span(epoch_ms() - json_int_at(it, "createdAt"), age),
               expires_at ? format_span(expires_at - epoch_ms(), left) : "-");
    }
}

static int list(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_json *all = connect_daemon(home, &client, err) < 0 ? NULL : fetch_all(&client, err);
    if (!all)
        return -1;
    auto_json *shown = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        if (args_value(args, "all") || json_int_at(json_array_get(all, i), "expiresAt"))
            json_array_append(shown, json_array_get(all, i));
    if (args_value(args, "json")) {
        print_json(shown);
        return 0;
    }
    print_table(shown);
    size_t hidden = json_array_size(all) - json_array_size(shown);
    if (hidden > 0 && isatty(STDOUT_FILENO))
        printf("(and %zu stopped, which --all shows)\n", hidden);
    return 0;
}

const struct verb verb_ls = {
    .name = "ls",
    .alias = "list",
    .words = "",
    .summary = "List running sandboxes",
    .flags = {(const struct flag[]){{"all", 'a', NULL, "list stopped ones too"}, {0}}, json_flags},
    .run = list,
};
