/* The container engine: the same agent, on the host's kernel. */
#pragma once

#include "jail/cgroup.h"

/* Fails with 400, saying why, unless containers can run beneath this cgroup. */
int container_check_host(const struct cgroup *parent, struct error *err);

extern const char container_notice[];
