/* The system calls that a jailed program may make. All others fail with ENOSYS. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum jail_role {
    JAIL_VMM,
    JAIL_VMM_WITH_KVM,
    JAIL_FIRECRACKER,
    JAIL_DISK_SERVER,
    JAIL_GATEWAY,
    JAIL_TOOL,
    JAIL_BLOCK_SERVER,
    JAIL_CONTAINER, /* see jail/container.h */
};

/* Compiles the filter to classic BPF. */
int filter_compile(enum jail_role role, struct buf *program, struct error *err);
