/* What a sandbox has left on its disk, as a throwaway sandbox reads it (core/scratch.h). */
#pragma once

#include "core/core.h"

/* Is told how the work goes, at least once a second while a disk is read. A failure ends it. */
struct review_watcher {
    int (*tell)(void *context, const char *stage, int64_t done, int64_t total, struct error *err);
    void *context;
};

struct diff_wish {
    const char *name;
    const char *snapshot_id; /* to compare with; NULL for the image */
    const char *folder;      /* an absolute path; NULL for all */
};

/* Gives the JSON text of {changes, complete}. */
int review_diff(struct core *core, const struct project *project, const struct diff_wish *wish,
                struct review_watcher watcher, struct buf *ret, struct error *err);
