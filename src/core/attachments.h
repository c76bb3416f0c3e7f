/* The drives that a session of this node has attached. */
#pragma once

#include "core/core.h"

int attachments_list(const struct core *core, const char *session_id, struct db_rows *into,
                     struct error *err);

/* What a running session has written to drives and is not yet in a stored layer. */
struct drive_writes {
    int64_t bytes;
    int64_t last_ms; /* when it last wrote, or 0 */
};

struct drive_writes attachments_measure(const struct core *core, const char *session_id);
