/* Shows what a command wrote, whether or not it or its sandbox still runs. */
#include "base/io.h"
#include "base/text.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "client/stream.h"

/* Oldest first, and only `id` if that is given. With `latest`, of the last session that has any. */
static json_t *fetch_commands(struct client *client, const char *name, const char *id, bool latest,
                              struct error *err)
{
    const char *path = API_PATH("/v2/sandboxes/sessions?name=", name, "");
    auto_listing listing = {.path = path, .key = "sessions"};
    auto_json *sessions = listing_fetch(client, &listing, err);
    if (!sessions)
        return NULL;
    auto_json *all = json_array();
    for (size_t i = 0; i < json_array_size(sessions) && !(latest && json_array_size(all)); i++) {
        const char *session = json_text_at(json_array_get(sessions, i), "id");
        auto_json *reply = client_call(client, "GET", SESSION_PATH(session, "/cmd"), NULL, err);
        if (!reply)
            return NULL;
        const json_t *commands = json_object_get(reply, "commands");
        for (size_t j = json_array_size(commands); j-- > 0;)
            if (!id || text_equal(json_text_at(json_array_get(commands, j), "id"), id))
                json_array_insert(all, 0, json_array_get(commands, j));
    }
    return TAKE(all);
}

static int write_out(int fd, struct bytes data, struct error *err)
{
    return io_write_all(fd, data, NO_DEADLINE) < 0 ? fail_internal(err, "write the output: %m") : 0;
}

static int relay_records(struct client *client, struct error *err)
{
    CLEANUP(stream_reader_free) struct stream_reader reader = {.client = client};
    int found;
    while ((found = stream_next(&reader, err)) > 0)
        if (reader.type != STREAM_COMMAND &&
            write_out(reader.type == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, reader.data,
                      err) < 0)
            return -1;
    return found;
}

static int relay_lines(struct http_conn *conn, struct error *err)
{
    int more;
    for (; (more = http_read_more(conn, NO_DEADLINE, err)) > 0; buf_clear(&conn->body))
        if (write_out(STDOUT_FILENO, buf_bytes(&conn->body), err) < 0)
            return -1;
    return more;
}

static int show_logs(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"STARTED", "startedAt", CELL_DATE},
        {"EXIT", "exitCode", CELL_NUMBER},
        {"COMMAND", "name"},
        {"ARGUMENTS", "args"},
        {0},
    };
    const char *name = args->words[0], *id = args->words[1];
    bool lists = args_value(args, "list"), follows = args_value(args, "follow");
    bool as_json = args_value(args, "json");
    if (lists && follows)
        return fail_usage(err, "--list and --follow exclude each other");
    auto_client client = {0};
    auto_json *view = open_sandbox(home, args, &client, err);
    auto_json *commands = view ? fetch_commands(&client, name, id, !lists, err) : NULL;
    if (!commands)
        return -1;
    if (lists) {
        print_report(args, commands, columns);
        return 0;
    }
    const json_t *command = json_array_get(commands, json_array_size(commands) - 1);
    if (!command)
        return id ? fail_missing(err, "%s has no command %s; --list shows them", name, id)
                  : fail_missing(err, "%s has run no command", name);
    const char *path =
        API_PATH(SESSION_PATH(json_text_at(command, "sessionId"), "/cmd/"),
                 json_text_at(command, "id"), follows ? "/logs" : "/logs?follow=false");
    struct client_request request = {"GET", path, NULL, as_json ? NULL : STREAM_CBOR_TYPE};
    if (client_send(&client, request, err) < 0)
        return -1;
    return as_json ? relay_lines(client.conn, err) : relay_records(&client, err);
}

const struct verb verb_logs = {
    .name = "logs",
    .words = "NAME [COMMAND_ID]",
    .summary = "Print the output of a sandbox's latest command, or of another",
    .details = "A stopped sandbox stays stopped.\n",
    .flags = {(const struct flag[]){{"follow", 'f', NULL, "go on until the command ends"},
                                    {"list", 'l', NULL, "list the commands and their exit codes"},
                                    {"json", 0, NULL, "print JSON; for output, an object a line"},
                                    {0}}},
    .min_words = 1,
    .max_words = 2,
    .run = show_logs,
};
