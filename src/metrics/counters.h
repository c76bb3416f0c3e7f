/* What the daemon counts as it happens. docs/monitoring.md describes each metric. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum start_path {
    START_CREATE,
    START_RESUME,
    START_FORK,
    START_PATHS,
};

const char *start_path_name(enum start_path path);

/* Before anything is counted. */
void counters_open(void);
/* The same for those that only a cluster has. */
void counters_open_cluster(void);

void count_start(enum start_path path, const char *isolation, bool from_pool, double seconds);
void count_start_failure(enum start_path path, const char *isolation);
void count_session_end(const char *reason);

/* `route` is a pattern, and never a request's own path. */
void count_request(const char *method, const char *route, int status, double seconds);

/* Counts an error that is being sent, if it is for the token, a quota or lack of room. */
void count_denial(const struct error *err);

void counters_write(struct buf *out);
