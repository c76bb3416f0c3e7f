#include "cli/transfer.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/bulk.h"
#include "cli/extract.h"
#include "cli/sandboxes.h"
#include "cli/signals.h"
#include "cli/walk.h"
#include "http/reply.h"

#define CHUNK (256 * KIB)
#define STALL_MS 300000

struct upload {
    struct client *client;
    struct progress *progress;
    char top[PATH_MAX];   /* the target, from X-Cwd */
    int64_t content_left; /* of the current file, for the progress */
    bool refused;         /* the server stopped reading, and its answer says why */
};

static int upload_begin(const struct guest_path *target, struct progress *progress,
                        struct upload *ret, struct error *err)
{
    *ret = (struct upload){.client = target->client, .progress = progress};
    const char *from = *target->path == '/' ? "" : view_cwd(target->view);
    const char *whole = PATH("%s/%s", from, target->path + (*target->path == '/'));
    /* The audit log shows the header, so it gets as much of the folder as a header can carry. */
    int folder_len = 0;
    for (int i = 0; isgraph((unsigned char)whole[i]); i++)
        folder_len = whole[i] == '/' ? i : folder_len;
    if (!*whole || !*path_format(ret->top, ".%s", whole + folder_len))
        return fail_input(err, "the path is too long");
    const char *path = SESSION_PATH(view_session_id(target->view), "/fs/write");
    if (client_begin(ret->client, "POST", path, err) < 0)
        return -1;
    buf_printf(&ret->client->conn->output, "X-Cwd: %.*s/\r\n", folder_len, whole);
    http_request_stream(ret->client->conn, "application/x-tar");
    return 0;
}

static int upload_write(void *sink, struct bytes data, struct error *err)
{
    struct upload *upload = sink;
    struct http_conn *conn = upload->client->conn;
    http_stream_add(conn, data);
    if (conn->output.len >= CHUNK && http_flush(conn, deadline_in(STALL_MS)) < 0) {
        upload->refused = errno != ETIMEDOUT;
        return fail_internal(err, "send the files: %m");
    }
    int64_t content = MIN(upload->content_left, (int64_t)data.len);
    upload->content_left -= content;
    progress_add(upload->progress, content);
    return signals_check(err);
}

/* After a failure the archive is left unfinished, so that the guest drops the file it was at. */
static int upload_end(struct upload *upload, int result, struct error *err)
{
    if (result < 0 && !upload->refused) {
        client_close(upload->client);
        return -1;
    }
    auto_buf end = {0};
    tar_add_end(&end);
    http_stream_add(upload->client->conn, buf_bytes(&end));
    http_stream_end(upload->client->conn);
    return client_finish(upload->client, err) < 0 ? -1 : result;
}

static int upload_path(const char *path, const char *inner, const struct stat *status,
                       void *context, struct error *err)
{
    struct upload *upload = context;
    const char *name = PATH("%s%s", upload->top, inner);
    if (!*name)
        return fail_input(err, "%.300s would have too long a path in the sandbox", path);
    upload->content_left = S_ISREG(status->st_mode) ? status->st_size : 0;
    int type =
        tar_write_path(&(struct tar_writer){upload_write, upload}, AT_FDCWD, path, name, err);
    if (type == TAR_OTHER && !*inner)
        return fail_input(err, "%s is not a file or a folder", path);
    if (type == TAR_OTHER) {
        progress_end(upload->progress);
        log_line("left out %s, which is not a file, a folder or a link", path);
    }
    upload->progress->files += type == TAR_FILE || type == TAR_SYMLINK;
    return type < 0 ? -1 : 0;
}

static int measure_path(const char *path, const char *inner, const struct stat *status,
                        void *progress, struct error *err)
{
    if (S_ISREG(status->st_mode))
        ((struct progress *)progress)->total_bytes += status->st_size;
    return signals_check(err);
}

int transfer_in(const char *source, bool honours_gitignore, const struct guest_path *target,
                struct progress *progress, struct error *err)
{
    struct upload upload;
    if ((progress->visible &&
         walk_tree(source, honours_gitignore, measure_path, progress, err) < 0) ||
        upload_begin(target, progress, &upload, err) < 0)
        return -1;
    return upload_end(&upload, walk_tree(source, honours_gitignore, upload_path, &upload, err),
                      err);
}

static int request_read(const struct guest_path *place, const char *path, bool archive,
                        struct error *err)
{
    json_t *body = json_pack("{ss sb}", "path", path, "archive", archive);
    if (!body)
        return fail(err, 422, "bad_request", "a path in the sandbox must be UTF-8");
    const char *route = SESSION_PATH(view_session_id(place->view), "/fs/read");
    return client_send(place->client, (struct client_request){"POST", route, body, "*/*"}, err);
}

int guest_is_folder(const struct guest_path *place, struct error *err)
{
    /* Reading that as a file always fails, and is "not found" unless the folder exists. */
    if (request_read(place, PATH("%s/.", place->path), false, err) == 0 || err->status == 404)
        return 0;
    return err->status == 400 ? 1 : -1;
}

struct download {
    struct http_conn *conn;
    size_t taken; /* of its body */
};

static ssize_t download_read(void *source, void *into, size_t len, struct error *err)
{
    struct download *download = source;
    struct buf *body = &download->conn->body;
    while (download->taken == body->len) {
        buf_clear(body);
        download->taken = 0;
        int more = bulk_read_more(download->conn, err);
        if (more == 0 || (more < 0 && signals_pending()))
            return more;
        if (more < 0)
            return fail_internal(err,
                                 "the copy broke off: a file could not be read, or the sandbox "
                                 "or its server ended");
    }
    len = MIN(len, body->len - download->taken);
    memcpy(into, body->data + download->taken, len);
    download->taken += len;
    return (ssize_t)len;
}

int transfer_out(const struct guest_path *source, int parent_fd, const char *name,
                 struct progress *progress, struct error *err)
{
    if (request_read(source, source->path, true, err) < 0)
        return -1;
    /* So that no half-written file stays. */
    signals_hold();
    struct download download = {source->client->conn};
    struct tar_reader reader = {download_read, &download};
    return extract_archive(&reader, parent_fd, name, progress, err);
}
