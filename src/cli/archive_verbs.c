/* Verbs that move a snapshot between servers as one file. */
#include "base/io.h"
#include "base/text.h"
#include "cli/bulk.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "cli/target.h"

/* Returns the file's size. */
static int64_t download(struct http_conn *conn, const char *file, int fd, bool silent,
                        struct error *err)
{
    CLEANUP(progress_end) struct progress progress = progress_begin(silent);
    int more;
    while ((more = bulk_read_more(conn, err)) > 0) {
        if (io_write_all(fd, buf_bytes(&conn->body), NO_DEADLINE) < 0)
            return fail_input(err, "write %s: %m", file);
        progress_add(&progress, (int64_t)conn->body.len);
        buf_clear(&conn->body);
    }
    if (more < 0 && !signals_pending())
        return fail_internal(err, "the export broke off; the server's log may say why");
    return more < 0 ? -1 : progress.bytes;
}

static int export(const struct home *home, const struct args *args, struct error *err)
{
    const char *file = args_value(args, "output");
    if (file && args->words[1])
        return fail_usage(err, "the file is named twice");
    if (!file)
        file = args->words[1] ? args->words[1] : "-";
    if (text_equal(file, "-") && args_value(args, "json"))
        return fail_usage(err, "--json needs a file");
    auto_target target = TARGET_INIT;
    bool is_stdout = text_equal(file, "-");
    auto_client client = {0};
    auto_buf id = {0};
    if ((is_stdout && target_open(file, &target, err) < 0) ||
        connect_server(home, args, &client, err) < 0 ||
        find_snapshot(&client, args->words[0], &id, err) < 0)
        return -1;
    const char *route = API_PATH("/sandlot/v1/snapshots/", id.data, "/export");
    if (client_send(&client, (struct client_request){"GET", route, NULL, "*/*"}, err) < 0)
        return -1;
    /* So that no draft stays. */
    if (!is_stdout)
        signals_hold();
    if (!is_stdout && target_open(file, &target, err) < 0)
        return -1;
    int64_t bytes = download(client.conn, file, target.fd, args_value(args, "silent"), err);
    if (bytes < 0 || target_finish(&target, err) < 0)
        return -1;
    auto_json *report = JSON("{ss* sI}", "snapshotId", id.data, "bytes", (json_int_t)bytes);
    if (args_value(args, "json"))
        print_json(report);
    return 0;
}

const struct verb verb_export = {
    .name = "export",
    .words = "NAME|SNAPSHOT [FILE]",
    .summary = "Write a snapshot, with its image, as one file for `sandlot import`",
    .details = "A stopped sandbox's name stands for its current snapshot. Without a FILE, or with\n"
               "-, it goes to stdout.\n",
    .flags = {(const struct flag[]){{"output", 'o', "FILE", "the same as the word FILE"}, {0}},
              silent_flags, json_flags},
    .min_words = 1,
    .max_words = 2,
    .run = export,
};

static int import(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0 ||
        bulk_upload(&client, "/sandlot/v1/snapshots/import", args->words[0] ? args->words[0] : "-",
                    args_value(args, "silent"), err) < 0)
        return -1;
    auto_json *reply = client_read_json(&client, err);
    if (!reply)
        return -1;
    const json_t *snapshot = json_object_get(reply, "snapshot");
    if (args_value(args, "json"))
        print_json(snapshot);
    else
        print_line(json_text_at(snapshot, "id"));
    return 0;
}

const struct verb verb_import = {
    .name = "import",
    .words = "[FILE]",
    .summary = "Take in a file from `sandlot export`, and print the new snapshot's id",
    .details =
        "Without a FILE, or with -, it reads stdin. `create --snapshot ID` starts from it.\n",
    .flags = {silent_flags, json_flags},
    .max_words = 1,
    .run = import,
};
