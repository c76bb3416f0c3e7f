#include "api/archive_routes.h"

#include "api/download.h"
#include "api/shapes.h"
#include "backup/archive.h"
#include "http/reply.h"
#include "storage/snapshots.h"

int handle_snapshot_export(struct call *call, struct error *err)
{
    auto_snapshot snapshot = {0};
    struct download download = {call->conn};
    if (snapshot_find(call->core, call->project.id, call->params[0], &snapshot, err) < 0 ||
        call_audit(call, "snapshot.export", JSON("{ss}", "target", snapshot.id), err) < 0)
        return -1;
    int result = archive_export(call->core, &snapshot, download_send, &download, err);
    return download_end(&download, PATH("the export of %s", snapshot.id), result, err);
}

static int receive_piece(void *context, struct bytes *ret, struct error *err)
{
    struct http_conn *conn = context;
    http_continue(conn);
    buf_clear(&conn->body);
    int more = http_read_more(conn, deadline_in(ARCHIVE_PAUSE_MS), err);
    *ret = buf_bytes(&conn->body);
    return more;
}

int handle_snapshot_import(struct call *call, struct error *err)
{
    auto_snapshot snapshot = {0};
    if (archive_import(call->core, &call->project, receive_piece, call->conn, &snapshot, err) < 0)
        return -1;
    call_audit_done(call, "snapshot.import", JSON("{ss}", "target", snapshot.id));
    return call_reply(call, JSON("{so}", "snapshot", shape_snapshot(call->core, &snapshot)));
}
