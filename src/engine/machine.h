/* One virtual machine: its jailed VMM, its limits, and the stream to its agent. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "base/json.h"
#include "engine/engine.h"
#include "jail/jail.h"
#include "net/segment.h"
#include "wire/agent.h"
#include "wire/frame.h"

struct machine_spec {
    const struct engine *engine;
    char vmm[PATH_MAX];
    char kernel_dir[PATH_MAX];
    char image[PATH_MAX];
    int64_t vcpus, memory_mb, disk_bytes;
    bool guest_aslr;
    bool networked; /* or its interface leads nowhere */
    int64_t uid_base;
    struct cgroup parent_cgroup;
};

json_t *machine_spec_encode(const struct machine_spec *spec);
int machine_spec_decode(const json_t *encoded, struct machine_spec *ret, struct error *err);

/* The end of what the VMM and the guest's console printed. */
struct last_words {
    int fd;
    pthread_t reader;
    char tail[2048];
    size_t len;
};

struct machine {
    struct machine_spec spec;
    struct cgroup cgroup;
    struct segment *segment; /* NULL unless it is networked */
    struct strings argv;
    pid_t pid; /* 0 when there is no VMM, or it has been reaped */
    int pidfd; /* readable once the VMM has ended */
    int exit_code;
    int64_t final_cpu_ms;
    struct frame_reader agent;
    struct last_words last_words;
    /* The engine's own channel to the VMM. */
    int control_fd;
    struct buf control_input;
    size_t layers_added, top_layers[AGENT_SLOTS]; /* by the numbers that it gave them */
};

/* `name` names its cgroup. The engine's boot or spawn_clone then starts it. */
struct machine *machine_new(const struct machine_spec *spec, const char *name, struct error *err);

void machine_free(struct machine **machine);
#define auto_machine CLEANUP(machine_free) struct machine *

/* For engines: starts machine->argv. What arrives on `console_fd`, which it takes, is kept. */
int machine_spawn(struct machine *machine, struct jail_spec *jail, int console_fd,
                  struct error *err);

/* Lets the VMM write files for a disk of that size, if it is larger than its workspace. */
int machine_allow_disk(struct machine *machine, int64_t bytes, struct error *err);

/* Gives the VMM `patience_ms` to flush its disks and exit, then kills and reaps it. */
void machine_stop(struct machine *machine, int64_t patience_ms);

/* After a failed call: stops the machine, and adds to the error what it last said. Returns -1. */
int machine_blame(struct machine *machine, struct error *err);

int64_t machine_cpu_ms(const struct machine *machine);
