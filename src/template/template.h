/*
 * A memory template is a machine that was booted once, left to settle, and saved. Every sandbox
 * is a copy-on-write clone of one. It holds no user data, and lives in the cache under a hash of
 * all that it depends on.
 *
 * The machine is saved twice. Mounting is half of what a fresh clone must translate under
 * emulation, so a new sandbox starts from the second save, which has an empty workspace mounted.
 *
 * A container's template has no memory: it is the agent's file, and a workspace that no guest
 * wrote.
 */
#pragma once

#include "base/crypto.h"
#include "engine/machine.h"

struct template_spec {
    struct machine_spec machine;
    struct digest kernel, image;
    const json_t *rehearsal; /* a harmless command, which warms the way for the first real one */
};

enum template_stage {
    TEMPLATE_BARE,  /* no workspace */
    TEMPLATE_BLANK, /* needs a copy of TEMPLATE_WORKSPACE attached before it runs */
};

#define TEMPLATE_WORKSPACE "blank.qcow2"
#define TEMPLATE_AGENT "sandlot-agent"

/* Finds the template's folder, and builds it if need be. That takes some seconds. */
int template_ensure(const char *cache, const struct template_spec *spec, char ret_dir[PATH_MAX],
                    struct error *err);

/* Cloning has two steps, so that the caller can work while the VMM starts. It ends paused. */
int template_spawn_clone(const char *dir, enum template_stage stage, struct machine *machine,
                         struct error *err);
int template_restore(const char *dir, enum template_stage stage, struct machine *machine,
                     struct error *err);

struct boot_report {
    int64_t elapsed_ns;
    struct strings argv;
    bool has_own_filter; /* the VMM added a seccomp filter to that of its jail */
};

/* Boots a machine as a template is booted, until its agent answers, and throws it away. */
int template_trial_boot(const char *cache, const struct machine_spec *spec, int64_t patience_ms,
                        struct boot_report *ret, struct error *err);
