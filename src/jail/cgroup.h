/* Host limits on memory, CPU and tasks, on cgroup v1 or v2. */
#pragma once

#include "base/error.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_CPU,
    CGROUP_PIDS,
    CGROUP_CONTROLLERS
};

extern const char *const cgroup_controller_names[CGROUP_CONTROLLERS];

/* A zeroed cgroup is valid, and limits nothing. */
struct cgroup {
    bool unified;
    char dirs[CGROUP_CONTROLLERS][1024]; /* empty for a controller that we may not use */
    /* In the v2 hierarchy, which can kill and count. Beside v1 it is made only for containers. */
    char tree[1024];
};

/* 0 means no limit. */
struct cgroup_limits {
    int64_t memory_bytes;
    int64_t cpu_percent;
    int64_t tasks;
    bool is_container; /* it gets a tree, and may not swap */
};

/* Finds the controllers that can be used beneath `path`; an empty one is our own cgroup. */
void cgroup_find(const char *path, struct cgroup *ret);

/* Makes the cgroup that holds those of all machines, or takes over an existing one. */
int cgroup_create_top(const struct cgroup *parent, const char *name, int64_t memory_bytes,
                      struct cgroup *ret, struct error *err);

int cgroup_create(const struct cgroup *parent, const char *name, const struct cgroup_limits *limits,
                  struct cgroup *ret, struct error *err);

struct cgroup cgroup_child(const struct cgroup *parent, const char *name);

/* In the background it gets CPU time only as far as its siblings leave some. */
void cgroup_set_background(const struct cgroup *cgroup, bool in_background);

/* Of its tree. */
int64_t cgroup_cpu_ms(const struct cgroup *cgroup);

/* Kills all in its tree, and removes the cgroups that a container made there, as they empty. */
void cgroup_clear(const struct cgroup *cgroup);

/* How many tasks the host can have. */
int64_t cgroup_host_tasks(void);

/* Returns false if it still has processes or children. */
bool cgroup_remove(const struct cgroup *cgroup);

/* Memory in use that the kernel cannot reclaim, or 0 if that is not known. */
int64_t cgroup_anonymous_bytes(const struct cgroup *cgroup);

/* The same, with shared memory and the files on a tmpfs. */
int64_t cgroup_written_bytes(const struct cgroup *cgroup);
