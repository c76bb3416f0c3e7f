#include "api/archive_routes.h"

#include "api/shapes.h"
#include "base/log.h"
#include "core/archive.h"
#include "core/snapshots.h"
#include "http/reply.h"

#define STALL_MS 120000

struct download {
    struct http_conn *conn;
    bool has_begun;
};

static int send_piece(void *context, struct bytes data, struct error *err)
{
    struct download *download = context;
    if (!download->has_begun)
        http_stream_begin(download->conn, "application/zstd");
    download->has_begun = true;
    http_stream_add(download->conn, data);
    if (http_flush(download->conn, deadline_in(STALL_MS)) < 0)
        return fail_input(err, "the client has stopped reading");
    return 0;
}

int handle_snapshot_export(struct call *call, struct error *err)
{
    auto_snapshot snapshot = {0};
    struct download download = {call->conn};
    if (snapshot_find(call->core, call->project.id, call->params[0], &snapshot, err) < 0 ||
        call_audit(call, "snapshot.export", JSON("{ss}", "target", snapshot.id), err) < 0)
        return -1;
    if (archive_export(call->core, &snapshot, send_piece, &download, err) == 0) {
        http_stream_end(call->conn);
        return 0;
    }
    if (!download.has_begun)
        return -1;
    /* It is too late for a status. Without its last chunk, no client takes the body for whole. */
    log_line("the export of %s was cut off: %s", snapshot.id, err->message);
    call->conn->keep_alive = false;
    return 0;
}

static int receive_piece(void *context, struct bytes *ret, struct error *err)
{
    struct http_conn *conn = context;
    http_continue(conn);
    buf_clear(&conn->body);
    int more = http_read_more(conn, deadline_in(STALL_MS), err);
    *ret = buf_bytes(&conn->body);
    return more;
}

int handle_snapshot_import(struct call *call, struct error *err)
{
    auto_snapshot snapshot = {0};
    if (archive_import(call->core, &call->project, receive_piece, call->conn, &snapshot, err) < 0)
        return -1;
    call_audit_done(call, "snapshot.import", JSON("{ss}", "target", snapshot.id));
    return call_reply(call, JSON("{so}", "snapshot", shape_snapshot(&snapshot)));
}
