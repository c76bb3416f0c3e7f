/*
 * What running sessions use, as their keepers last said, and what each project has used since the
 * daemon started. All of it is in memory, so reading it costs the same however much is stored.
 */
#pragma once

#include "core/core.h"
#include "keeper/samples.h"

/* Running totals. */
enum use {
    USE_CPU_MS,
    USE_MEMORY_MB_MS,
    USE_INGRESS_BYTES,
    USE_EGRESS_BYTES,
    USE_ALLOWED, /* these three are the firewall's verdicts */
    USE_DENIED,
    USE_FAILED,
    USES,
};

struct session_stats {
    char id[ID_SIZE], project_id[ID_SIZE];
    char name[NAME_SIZE], project[NAME_SIZE];
    enum isolation isolation;
    int64_t vcpus, started_at;
    struct sample sample; /* the latest */
    int64_t output_bytes;
    bool is_silent; /* its keeper was asked, and did not answer in time */
};

void stats_open(struct core *core);

/* What an adopted session had used by its first reading is an earlier daemon's to count. */
void stats_begin(struct core *core, const struct session *session, const char *project,
                 bool is_adopted);

/* `result` is the keeper's, and may be NULL. */
void stats_end(struct core *core, const char *id, const json_t *result);

struct stats_list {
    struct session_stats *items;
    size_t count;
};

void stats_list_free(struct stats_list *list);
#define auto_stats CLEANUP(stats_list_free) struct stats_list

/*
 * Asks the keepers of the projects whose ids are keys of `project_ids`, or for NULL of all. They
 * are asked together, and a stuck one is waited for only briefly. The oldest session comes first.
 */
struct stats_list stats_read(struct core *core, const json_t *project_ids);

/* The same as the API lists them. */
json_t *stats_describe(struct core *core, const json_t *project_ids);
void stats_put_size(json_t *shape, int64_t vcpus);

/* As of the last reading. None ever falls, even if the project is deleted and made again. */
void stats_totals(struct core *core, const char *project, int64_t ret[USES]);

/*
 * Returns the samples that are later than `since`, and last one of now. There are none if the
 * keeper is stuck, and it is NULL if the session, which is this node's, is ending or has ended.
 */
json_t *stats_history(const struct core *core, const char *session_id, int64_t since);
