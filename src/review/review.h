/* What a sandbox has left on its disk, as a throwaway sandbox reads it (supply/scratch.h). */
#pragma once

#include "core/core.h"

/* Is told the bytes so far, at least once a second while a disk is read. A failure ends that. */
struct review_watcher {
    int (*tell)(void *context, int64_t bytes, struct error *err);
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

/* Returns an unnamed file with a tar of the snapshot's whole root, of at most image-size-limit. */
int review_dump(struct core *core, const struct project *project, const struct snapshot *snapshot,
                struct review_watcher watcher, struct error *err);
