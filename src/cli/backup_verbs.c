/* Verbs that save a whole server in one file, and make a home of that. */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "backup/reader.h"
#include "backup/restore.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/bulk.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/target.h"

#define EXIT_WARNINGS 3
#define PIECE (256 * KIB)
#define SIGNAL_CHECK_MS 100

/* Returns the exit code. */
static int report(const struct args *args, const json_t *summary, bool may_print)
{
    static const struct column columns[] = {
        {"taken", "createdAt", CELL_DATE},
        {"by Sandlot", "release"},
        {"sandboxes", "sandboxes", CELL_NUMBER},
        {"snapshots", "snapshots", CELL_NUMBER},
        {"drives", "drives", CELL_NUMBER},
        {"images", "images", CELL_NUMBER},
        {"size in a home", "homeBytes", CELL_BYTES},
        {"size of the file", "bytes", CELL_BYTES},
        {0},
    };
    if (may_print && (args_value(args, "json") || !args_value(args, "silent")))
        print_report(args, summary, columns);
    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        auto_buf line = {0};
        warning_format(json_array_get(warnings, i), &line);
        log_line("warning: %s", line.data);
    }
    return json_array_size(warnings) > 0 ? EXIT_WARNINGS : 0;
}

/* The server's answer, which is saved as it is read. */
struct download {
    struct http_conn *conn;
    struct target *target;
    struct progress *progress;
};

static int download_piece(void *context, struct bytes *ret, struct error *err)
{
    struct download *download = context;
    buf_clear(&download->conn->body);
    int more = bulk_read_more(download->conn, err);
    if (more < 0 && !signals_pending())
        return fail_internal(err, "the backup broke off; the server's log may say why");
    if (more <= 0)
        return more;
    *ret = buf_bytes(&download->conn->body);
    if (io_write_all(download->target->fd, *ret, NO_DEADLINE) < 0)
        return fail_internal(err, "write %s: %m", download->target->path);
    progress_add(download->progress, (int64_t)ret->len);
    return 1;
}

/* Verifies it on the way, so that no proxy can pass off a part as the whole. */
static json_t *download_all(struct http_conn *conn, struct target *target, bool silent,
                            struct error *err)
{
    CLEANUP(progress_end) struct progress progress = progress_begin(silent);
    struct download download = {conn, target, &progress};
    auto_reader reader = reader_new(download_piece, &download, err);
    int more = reader ? 1 : -1;
    for (struct member member; more > 0;)
        more = reader_next(reader, &member, err);
    if (more < 0) {
        if (err->status == 400)
            error_prefix(err, "the server's backup is of no use");
        return NULL;
    }
    json_t *summary = reader_summary(reader);
    json_put_int(summary, "bytes", progress.bytes);
    return summary;
}

/* Before the server seals anything. A pipe's reader would take a trial for the end. */
static int try_file(const char *file, struct error *err)
{
    struct stat status;
    auto_target trial = TARGET_INIT;
    return stat(file, &status) == 0 && S_ISFIFO(status.st_mode) ? 0
                                                                : target_open(file, &trial, err);
}

static int backup(const struct home *home, const struct args *args, struct error *err)
{
    const char *file = args->words[0] ? args->words[0] : "-";
    bool is_stdout = text_equal(file, "-");
    if (is_stdout && args_value(args, "json"))
        return fail_usage(err, "--json needs a file");
    auto_target target = TARGET_INIT;
    auto_client client = {0};
    struct client_request request = {"GET", "/sandlot/v1/backup", NULL, "*/*"};
    if ((is_stdout ? target_open(file, &target, err) : try_file(file, err)) < 0 ||
        connect_server(home, args, &client, err) < 0 || client_send(&client, request, err) < 0)
        return -1;
    /* So that no draft stays. */
    if (!is_stdout)
        signals_hold();
    if (!is_stdout && target_open(file, &target, err) < 0)
        return -1;
    auto_json *summary = download_all(client.conn, &target, args_value(args, "silent"), err);
    /* What is no plain file may well be stdout under another name. */
    bool may_print = *target.draft || args_value(args, "json");
    return !summary || target_finish(&target, err) < 0 ? -1 : report(args, summary, may_print);
}

const struct verb verb_backup = {
    .name = "backup",
    .words = "[FILE]",
    .summary = "Save all that the server holds in one file, while its sandboxes run on",
    .details =
        "Without a FILE, or with -, it goes to stdout. It holds every secret and token, and\n"
        "is not encrypted. The exit code is 3 if the file is whole but has warnings: a disk\n"
        "could not be captured, or was damaged. It needs an admin's token.\n",
    .flags = {silent_flags, json_flags},
    .max_words = 1,
    .run = backup,
};

struct input {
    int fd;
    struct buf piece;
    struct progress progress;
};

static void input_close(struct input *input)
{
    progress_end(&input->progress);
    buf_free(&input->piece);
    fd_drop(&input->fd);
}

static int read_piece(void *context, struct bytes *ret, struct error *err)
{
    struct input *input = context;
    do {
        if (signals_check(err) < 0)
            return -1;
    } while (io_wait(input->fd, POLLIN, deadline_in(SIGNAL_CHECK_MS)) < 0 && errno == ETIMEDOUT);
    buf_clear(&input->piece);
    ssize_t n = io_read_some(input->fd, &input->piece, PIECE, NO_DEADLINE);
    if (n < 0)
        return fail_input(err, "%m");
    progress_add(&input->progress, n);
    *ret = buf_bytes(&input->piece);
    return n > 0;
}

static json_t *read_backup(const struct home *home, const struct args *args, struct error *err)
{
    const char *file = args->words[0], *scratch = getenv("TMPDIR");
    bool is_stdin = text_equal(file, "-"), only_checks = args_value(args, "check");
    CLEANUP(input_close)
    struct input input = {is_stdin ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC)};
    struct stat status;
    if (input.fd < 0 || fstat(input.fd, &status) < 0) {
        error_set(err, 400, "bad_request", "read %s: %m", file);
        return NULL;
    }
    input.progress = progress_begin(args_value(args, "silent"));
    input.progress.total_bytes = S_ISREG(status.st_mode) ? status.st_size : 0;

    umask(077);
    signals_hold();
    json_t *summary = only_checks ? restore_check(scratch && *scratch ? scratch : "/var/tmp",
                                                  read_piece, &input, err)
                                  : restore_home(home, read_piece, &input, err);
    if (summary)
        json_put_int(summary, "bytes", input.progress.bytes);
    else if (err->status != 409)
        error_prefix(err, "%s %s", only_checks ? "check" : "restore", is_stdin ? "stdin" : file);
    return summary;
}

static int restore(const struct home *home, const struct args *args, struct error *err)
{
    if (text_equal(args->words[0], "-") && isatty(STDIN_FILENO))
        return fail_usage(err, "stdin is a terminal; name a file");
    auto_json *summary = read_backup(home, args, err);
    if (!summary)
        return -1;
    if (!args_value(args, "check") && *json_text_at(summary, "settingsFile"))
        log_line("the home keeps its own settings; the backup's are in %s",
                 json_text_at(summary, "settingsFile"));
    return report(args, summary, true);
}

const struct verb verb_restore = {
    .name = "restore",
    .words = "FILE",
    .summary = "Fill an empty SANDLOT_HOME from a file of `sandlot backup`",
    .details = "A FILE of - is stdin. Restore only a backup of your own: it brings the server's\n"
               "settings and admin token, and disks that containers may mount. The exit code is 3\n"
               "if all went well, but the backup was taken with warnings.\n",
    .flags = {(const struct flag[]){{"check", 0, NULL, "only verify the file"}, {0}}, silent_flags,
              json_flags},
    .min_words = 1,
    .max_words = 1,
    .local = true,
    .run = restore,
};
