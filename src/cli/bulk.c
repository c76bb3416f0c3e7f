#include "cli/bulk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/args.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "http/reply.h"

#define CHUNK (256 * KIB)
#define SIGNAL_CHECK_MS 100

int bulk_read_more(struct http_conn *conn, struct error *err)
{
    for (;;) {
        if (signals_check(err) < 0)
            return -1;
        int more = http_read_more(conn, deadline_in(SIGNAL_CHECK_MS), err);
        if (more >= 0 || err->status != 408)
            return more;
    }
}

static int open_source(const char *file, struct error *err)
{
    bool is_stdin = text_equal(file, "-");
    if (is_stdin && isatty(STDIN_FILENO))
        return fail_usage(err, "stdin is a terminal; name a file");
    int fd = is_stdin ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_input(err, "read %s: %m", file) : fd;
}

int bulk_upload(struct client *client, const char *route, const char *file, bool silent,
                struct error *err)
{
    auto_fd fd = open_source(file, err);
    if (fd < 0 || client_begin(client, "POST", route, err) < 0)
        return -1;
    http_request_stream(client->conn, "application/octet-stream");
    CLEANUP(progress_end) struct progress progress = progress_begin(silent);
    progress.label = "uploading";
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        progress.total_bytes = status.st_size;

    auto_buf chunk = {0};
    ssize_t n;
    while ((n = io_read_some(fd, &chunk, CHUNK, NO_DEADLINE)) > 0) {
        http_stream_add(client->conn, buf_bytes(&chunk));
        buf_clear(&chunk);
        /* If the server has stopped reading, its answer says why. */
        if (http_flush(client->conn, NO_DEADLINE) < 0)
            break;
        progress_add(&progress, n);
    }
    if (n < 0)
        return fail_input(err, "read %s: %m", file);
    http_stream_end(client->conn);
    return client_finish(client, err);
}
