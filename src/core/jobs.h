/*
 * Work that may outlast the request that asked for it. Each job has a thread, and requests for the
 * same key share one. A failure that no one was there to see is kept for the next to ask.
 */
#pragma once

#include "core/core.h"

enum job_kind {
    JOB_IMAGE,    /* only a few run at once, and the daemon's end cuts them off */
    JOB_TEMPLATE, /* runs a machine, so the daemon waits for it */
};

struct progress {
    const char *stage;   /* a literal */
    int64_t done, total; /* bytes; 0 if unknown */
};

struct job;

struct job_spec {
    enum job_kind kind;
    const char *key;
    const char *project_id; /* whose share of the queue it takes; may be "" */
    bool ignores_old_failure;
    /* Without this it fails with 404 unless the job exists. */
    int (*run)(struct job *job, void *context, struct error *err);
    void (*free_context)(void *context);
    void *context; /* taken, even if the job exists already */
};

void jobs_open(struct core *core);
/* Ends every wait, and refuses new jobs. */
void jobs_close(struct core *core);

struct job *job_join(struct core *core, const struct job_spec *spec, struct error *err);
void job_leave(struct job **job);
#define auto_job CLEANUP(job_leave) struct job *

/* Returns 1 once it has succeeded, and 0 at the deadline. `ret` may be NULL. */
int job_wait(struct job *job, int64_t deadline, struct progress *ret, struct error *err);

/* That of the spec which started it. */
void *job_context(const struct job *job);

void job_report(struct job *job, struct progress progress);
