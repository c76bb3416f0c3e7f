/*
 * Whether the host has room. Memory and disk are promised beyond what exists, by the overcommit
 * setting, so what is really free counts too.
 */
#pragma once

#include "core/core.h"

/* What one session was promised. */
struct grant {
    char project_id[ID_SIZE];
    int64_t vcpus, memory, disk;
};

struct grant grant_for(const struct sandbox *sandbox);

/* Fails with 429 if there is no room. admission_started must follow once the start is settled. */
int admission_request(struct core *core, const struct project *project, struct grant grant,
                      struct error *err);
void admission_started(struct core *core);

/* For a session that runs already. */
void admission_adopt(struct core *core, struct grant grant);
/* With the lock held. */
void admission_release(struct core *core, struct grant grant);

/* Looks only at what is really free. */
int admission_check_free(const struct core *core, struct error *err);

/* Refuses further starts, and waits for those under way. */
void admission_close(struct core *core);

/* A file that is given up when the disk is full, so that stops can still be recorded. */
void admission_restore_ballast(const struct core *core);
void admission_drop_ballast_if_full(const struct core *core);

/* Fills in what runs here, and the room that is left. */
void admission_describe(struct core *core, struct node *node);
