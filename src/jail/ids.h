/* A container's user namespace, with ids that no other on this host has while it runs. */
#pragma once

#include "base/error.h"

#define ID_RANGE_SIZE 65536
#define ID_RANGES 8192
/* From jail-uid-base on: one for each process id that there can be. */
#define JAIL_IDS 4194304

struct id_range {
    uid_t first; /* of users and of groups, on the host */
    int lock_fd, namespace_fd;
};

/* Takes one of the ID_RANGES from `base` on. `lock_path` is a file that all daemons can see. */
int id_range_open(const char *lock_path, uid_t base, struct id_range *ret, struct error *err);

/* Makes this thread act as that id, and keeps its capabilities. Returns -1 with errno. */
int id_assume(uid_t id);
