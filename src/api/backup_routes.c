#include "api/download.h"
#include "api/handlers.h"
#include "backup/backup.h"

int handle_backup(struct call *call, struct error *err)
{
    struct download download = {call->conn};
    if (in_cluster(call->core))
        return fail(
            err, 409, "conflict",
            "no node holds all of a cluster; "
            "back up its database with pg_dump, then its bucket, and keep secret.key, as docs/backup.md says");
    if (call_audit(call, "storage.backup", NULL, err) < 0)
        return -1;
    int result = backup_write(call->core, download_send, &download, err);
    return download_end(&download, "a backup", result, err);
}
