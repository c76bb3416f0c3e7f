#include "api/download.h"

#include "base/clock.h"
#include "base/log.h"
#include "http/reply.h"

int download_send(void *context, struct bytes data, struct error *err)
{
    struct download *download = context;
    if (!download->has_begun)
        http_stream_begin(download->conn, "application/zstd");
    download->has_begun = true;
    http_stream_add(download->conn, data);
    if (http_flush(download->conn, deadline_in(ARCHIVE_PAUSE_MS)) < 0)
        return fail_input(err, "the client has stopped reading");
    return 0;
}

int download_end(const struct download *download, const char *title, int result,
                 const struct error *err)
{
    if (result == 0) {
        http_stream_end(download->conn);
        return 0;
    }
    if (!download->has_begun)
        return -1;
    /* It is too late for a status. Without its last chunk, no client takes the body for whole. */
    log_line("%s was cut off: %s", title, err->message);
    download->conn->keep_alive = false;
    return 0;
}
