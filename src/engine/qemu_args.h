/* QEMU's command line: the virtual hardware, and the guest kernel's own arguments. */
#pragma once

#include "engine/machine.h"

/* The descriptors that QEMU starts with. jail/filter.c explains why memory comes first. */
enum qemu_fd {
    QEMU_FD_MEMORY,
    QEMU_FD_STDOUT,
    QEMU_FD_STDERR,
    QEMU_FD_CONSOLE,
    QEMU_FD_CONTROL,
    QEMU_FD_AGENT,
    QEMU_FD_IMAGE,
    QEMU_FD_MODULES,
    QEMU_FD_TAP, /* last, since not every machine has one */
    QEMU_FD_COUNT,
};

enum qemu_memory {
    QEMU_MEMORY_ANONYMOUS,
    QEMU_MEMORY_SHARED,
    QEMU_MEMORY_PRIVATE
};

/* Paths in the jail. */
#define QEMU_KERNEL "/boot/vmlinux"
#define QEMU_INITRAMFS "/boot/initramfs"
#define QEMU_FIRMWARE "/boot"

/* The block node that the guest sees as a slot's disk. */
#define QEMU_SLOT_NODE "slot%u"

void qemu_args_hardware(const struct machine_spec *spec, enum qemu_memory memory,
                        struct strings *argv);

/* A QEMU that has the slots' nodes, and no machine. */
void qemu_args_disk_server(const struct machine_spec *spec, int control_fd, struct strings *argv);

/* Leaves out what is measured anew for each boot. */
void qemu_args_kernel(const struct machine_spec *spec, struct buf *cmdline);

void qemu_args_boot(const struct machine_spec *spec, struct strings *argv);
