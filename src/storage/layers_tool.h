/* Runs the jailed disk tool (disk/tool.h) on pinned layers. The daemon never parses one itself. */
#pragma once

#include "core/core.h"
#include "jail/tool.h"

/* The most layers that one run of the tool takes. */
#define RUN_MAX 64

/* A layer and those directly below it, bottom first. */
struct run {
    struct layer *layers;
    size_t count;
};

int64_t run_bytes(struct run run);

struct disk_job {
    const char *operation, *arguments[3];
    struct run run;
    int files[3]; /* follow the layers */
    size_t file_count;
    int input_fd, output_fd; /* -1 for none */
    int64_t file_size_max;
};

int disk_job_start(struct core *core, const struct disk_job *job, struct tool *ret,
                   struct error *err);

/* Fails if a job must give way: with 503 at shutdown, and with 507 if it `writes` to a full disk.
 */
int disk_job_may_go_on(struct core *core, bool writes, struct error *err);

/* Waits for the tool while it may go on. Fails with 400 if its input was at fault. */
int disk_job_finish(struct core *core, struct tool *tool, bool writes, struct error *err);

/* What may be written before disk-reserve is reached. */
int64_t disk_room(const struct core *core);

/* Each fails with 400 if a layer is malformed. */
int run_check_structure(struct core *core, struct layer *layer, struct error *err);
int64_t run_measure(struct core *core, struct run run, struct error *err);
int run_merge_into(struct core *core, struct run run, int fd, struct error *err);

/* The number that a tool has printed into a file. */
int64_t disk_job_number(int fd, struct error *err);
