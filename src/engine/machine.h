/* One machine: its jailed VMM or container, its limits, and the stream to its agent. */
#pragma once

#include <limits.h>

#include "base/json.h"
#include "engine/console.h"
#include "engine/engine.h"
#include "http/conn.h"
#include "jail/jail.h"
#include "net/segment.h"
#include "wire/agent.h"
#include "wire/frame.h"

struct machine_spec {
    const struct engine *engine;
    char vmm[PATH_MAX], qemu[PATH_MAX]; /* the same, unless QEMU only serves the disks */
    char kernel_dir[PATH_MAX];
    char image[PATH_MAX];
    int64_t vcpus, memory_mb, disk_bytes;
    bool guest_aslr;
    bool guest_hardening; /* only a boot reads it, so a keeper is not told */
    bool networked;       /* or its interface leads nowhere */
    int64_t uid_base, container_uid_base;
    struct cgroup parent_cgroup;
};

json_t *machine_spec_encode(const struct machine_spec *spec);
int machine_spec_decode(const json_t *encoded, struct machine_spec *ret, struct error *err);

struct machine_process {
    pid_t pid; /* 0 when there is none, or it has been reaped */
    int pidfd; /* readable once it has ended */
    struct cgroup cgroup;
    int exit_code;
    int64_t final_cpu_ms;
};

struct machine {
    struct machine_spec spec;
    char name[NAME_MAX];
    bool in_background;                 /* see machine_set_background */
    struct segment *segment;            /* NULL unless it is networked */
    struct strings argv;                /* the VMM's */
    struct machine_process vmm;         /* or a container's agent */
    struct machine_process disk_server; /* only where the VMM cannot read layers itself */
    struct frame_reader agent;
    struct console console;

    /* QMP, to whichever of the two reads the layers. */
    int control_fd;
    struct buf control_input;
    size_t layers_added, top_layers[AGENT_SLOTS]; /* by the numbers that it gave them */

    /* Firecracker's. */
    int shared_fd;
    struct http_conn *api;

    struct container *container;
};

/* `name` names its cgroups. The engine's boot or spawn_clone then starts it. */
struct machine *machine_new(const struct machine_spec *spec, const char *name, struct error *err);

void machine_free(struct machine **machine);
#define auto_machine CLEANUP(machine_free) struct machine *

/* For engines: starts the VMM or, by the jail's role, the disk server, within its limits. */
int machine_spawn(struct machine *machine, struct jail_spec *jail, struct error *err);

/* For engines: the same with other limits. */
int machine_spawn_in(struct machine *machine, struct machine_process *process,
                     struct jail_spec *jail, struct error *err);
#define DISK_SERVER_CGROUP(name) PATH("%s-disks", name)

/* For engines: kills the process, and waits for it. */
void machine_reap(struct machine_process *process);

/* For engines, once both run: from now on, what arrives on machine->console.fd is kept. */
int machine_watch(struct machine *machine, struct error *err);

/* In the background it gets the CPU time that sandboxes leave. It need not have started. */
void machine_set_background(struct machine *machine, bool in_background);

/* Lets it write layers for a disk of that size, if it is larger than its workspace. */
int machine_allow_disk(struct machine *machine, int64_t bytes, struct error *err);

/* Gives it `patience_ms` to flush its layers, then kills and reaps its processes. */
void machine_stop(struct machine *machine, int64_t patience_ms);

/* After a failed call: stops the machine, and adds to the error what it last said. Returns -1. */
int machine_blame(struct machine *machine, struct error *err);

/* Of a machine that has stopped: whether its guest powered off, rebooted or panicked. */
bool machine_was_ended_by_guest(const struct machine *machine);

int64_t machine_cpu_ms(const struct machine *machine);

/* What it has written of the host's memory, or 0. That leaves out what it shares with others. */
int64_t machine_memory_bytes(const struct machine *machine);

/* Kills what is left of a container. Returns false while one of them has processes. */
bool machine_remove_cgroups(const struct cgroup *parent, const char *name);
