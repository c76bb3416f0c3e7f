/*
 * A jail for a whole sandbox. Its processes are root of a user namespace that owns none of their
 * other namespaces. So they may do as they like with their own files and with each other, and have
 * no say over mounts, interfaces, the packet filter or anything else of the kernel.
 */
#pragma once

#include <sched.h>

#include "base/buf.h"

/* A file that stands in for one in /proc or /sys. */
struct jail_text {
    const char *path;
    const char *content;
};

struct jail_container {
    const char *agent; /* its file on the host */
    int user_namespace, network_namespace, image_mount;
    uid_t root_id;
    int64_t memory_bytes;
    cpu_set_t cpus;
    bool lacks_cpus; /* so the agent is to answer sched_getaffinity */
    const struct jail_text *texts;
    size_t text_count;
};

/* As classic BPF. Calls that it does not know fail with ENOSYS. */
void container_filter_compile(bool lacks_cpus, struct buf *program);
