#include "core/attachments.h"

#include <sys/stat.h>

int attachments_list(const struct core *core, const char *session_id, struct db_rows *into,
                     struct error *err)
{
    auto_db db = store_read(core->store);
    return db_list(db, &attachment_table,
                   "WHERE session_id = $1 AND node_id = $2 AND stranded_of = ''",
                   DB_ARGS(DB_TEXT(session_id), DB_TEXT(core->node_id)), into, err);
}

struct drive_writes attachments_measure(const struct core *core, const char *session_id)
{
    struct drive_writes writes = {0};
    auto_rows rows = {0};
    attachments_list(core, session_id, &rows, &(struct error){0});
    for (size_t i = 0; i < rows.count; i++) {
        const struct attachment *it = db_rows_at(&rows, i);
        struct stat status;
        if (stat(HOME_LAYER(&core->host.home, it->id), &status) < 0)
            continue;
        writes.bytes += status.st_blocks * 512;
        writes.last_ms = MAX(writes.last_ms, status.st_mtime * 1000);
    }
    return writes;
}
