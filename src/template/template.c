#include "template/template.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "disk/workspace.h"
#include "engine/agent_calls.h"
#include "image/initramfs.h"

#define TEMPLATES_KEPT 12
#define STATE_MAX (64 * MIB)
#define NEW_FILE (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)

/* An error code that does not leave this file. */
#define GUEST_PANICKED "guest_panicked"

#define STAGE_NAME(stage) ((stage) == TEMPLATE_BARE ? "bare" : "blank")
#define MEMORY_FILE(dir, stage) PATH("%s/%s.memory", dir, STAGE_NAME(stage))
#define STATE_FILE(dir, stage) PATH("%s/%s.state", dir, STAGE_NAME(stage))

/* The kernel's work after boot would otherwise be repeated by every clone. */
#define SETTLE_MS 1000

/* What these read stays in the page cache, which all clones share. */
static const char preload[] = "cat /etc/group /etc/passwd; /usr/bin/true; bash -c 'ls -l /'\0"
                              "node -e 'console.log(1)'\0"
                              "python3 -c 'import json, subprocess'\0"
                              "git --version; sudo --version";

static int write_initramfs(const struct machine_spec *spec, const char *path, struct error *err)
{
    return initramfs_write(spec->kernel_dir, spec->engine->uses_vsock, path, err);
}

/* As machine_blame, but a panic gets its own code. */
static int blame(struct machine *machine, struct error *err)
{
    machine_blame(machine, err);
    const char *printed = machine->console.tail;
    if (strstr(printed, "Kernel panic") || strstr(printed, "RIP: "))
        TEXT_COPY(err->code, GUEST_PANICKED);
    return -1;
}

/* QEMU 7.2's emulation now and then lets one vCPU run code that the other is patching. */
static int retry_after_panic(const struct engine *engine,
                             int (*attempt)(const void *context, struct error *err),
                             const void *context, struct error *err)
{
    for (bool may_retry = engine->emulated; attempt(context, err) < 0; may_retry = false) {
        if (!text_equal(err->code, GUEST_PANICKED))
            return -1;
        TEXT_COPY(err->code, "internal");
        if (!may_retry)
            return -1;
        log_line("a boot failed, and is tried once more: %s", err->message);
    }
    return 0;
}

static struct machine *boot(const struct machine_spec *spec, const struct boot_order *order,
                            struct error *err)
{
    char name[ID_SIZE];
    id_generate("boot_", name);
    auto_machine machine = machine_new(spec, name, err);
    if (!machine)
        return NULL;
    if (spec->engine->boot(machine, order, err) < 0 ||
        agent_await_boot(machine, order->deadline, err) < 0) {
        blame(machine, err);
        return NULL;
    }
    return TAKE(machine);
}

static int save(struct machine *machine, const char *dir, enum template_stage stage,
                struct error *err)
{
    if (agent_call(machine, AGENT_PARK, bytes_of(NULL, 0), err) < 0)
        return -1;
    sleep_ms(SETTLE_MS);
    auto_buf state = {0};
    if (machine->spec.engine->save(machine, &state, err) < 0)
        return -1;
    if (file_replace(STATE_FILE(dir, stage), buf_bytes(&state), 0400) < 0)
        return fail_internal(err, "save the machine's state in %s: %m", dir);
    return 0;
}

static int save_bare(struct machine *machine, const char *dir, int memory, struct error *err)
{
    if (agent_set_up(machine, err) < 0 ||
        agent_call(machine, AGENT_PRELOAD, bytes_of(preload, sizeof preload), err) < 0 ||
        save(machine, dir, TEMPLATE_BARE, err) < 0)
        return -1;
    auto_fd copy = open(MEMORY_FILE(dir, TEMPLATE_BARE), NEW_FILE, 0400);
    if (copy < 0 || file_copy(memory, copy) < 0)
        return fail_internal(err, "copy the machine's memory in %s: %m", dir);
    return 0;
}

static int save_blank(struct machine *machine, const char *dir, const json_t *rehearsal,
                      struct error *err)
{
    const struct engine *engine = machine->spec.engine;
    auto_fd layer =
        workspace_format(PATH("%s/" TEMPLATE_WORKSPACE, dir), machine->spec.disk_bytes, err);
    if (layer < 0 || engine->resume(machine, err) < 0 ||
        engine->attach(machine, AGENT_WORKSPACE, &layer, 1, err) < 0 ||
        agent_mount(machine, WORKSPACE_OVERLAY_OPTIONS, err) < 0 ||
        agent_rehearse(machine, rehearsal, err) < 0)
        return -1;
    return save(machine, dir, TEMPLATE_BLANK, err);
}

/* The one process that can write these files has ended by the time that the cache shows them. */
static int build(const char *dir, const void *context, struct error *err)
{
    const struct template_spec *spec = context;
    log_line("booting a %" PRId64 "-vCPU machine once, to save a memory template",
             spec->machine.vcpus);
    const char *initramfs = PATH("%s/initramfs", dir);
    const char *memory_path = MEMORY_FILE(dir, TEMPLATE_BLANK);
    if (write_initramfs(&spec->machine, initramfs, err) < 0)
        return -1;
    auto_fd memory = open(memory_path, NEW_FILE, 0600);
    if (memory < 0 || ftruncate(memory, spec->machine.memory_mb * MIB) < 0)
        return fail_internal(err, "create a memory file in %s: %m", dir);

    struct boot_order order = {initramfs, memory_path, deadline_in(AGENT_CALL_MS)};
    auto_machine machine = boot(&spec->machine, &order, err);
    unlink(initramfs);
    if (!machine)
        return -1;
    if (save_bare(machine, dir, memory, err) < 0 ||
        save_blank(machine, dir, spec->rehearsal, err) < 0)
        return blame(machine, err);
    return fchmod(memory, 0400) < 0 ? fail_internal(err, "seal %s: %m", memory_path) : 0;
}

static int build_for_container(const char *dir, const void *context, struct error *err)
{
    const struct template_spec *spec = context;
    if (file_replace(PATH("%s/" TEMPLATE_AGENT, dir), initramfs_agent(), 0555) < 0)
        return fail_internal(err, "write the agent to %s: %m", dir);
    auto_fd blank =
        workspace_format(PATH("%s/" TEMPLATE_WORKSPACE, dir), spec->machine.disk_bytes, err);
    return MIN(blank, 0);
}

static void describe(const struct template_spec *spec, struct buf *key)
{
    const struct engine *engine = spec->machine.engine;
    buf_printf(key, "%s %s %" PRId64 "\n", initramfs_agent_digest()->hex, WORKSPACE_FORMAT,
               spec->machine.disk_bytes);
    if (engine->steward)
        return;
    buf_printf(key, "%s %s %s\n", spec->kernel.hex, spec->image.hex, WORKSPACE_OVERLAY_OPTIONS);
    buf_add(key, preload, sizeof preload);
    json_append(spec->rehearsal, key);
    engine->describe(&spec->machine, key);
}

struct wanted {
    const char *dir;
    const struct template_spec *spec;
};

static int ensure_once(const void *context, struct error *err)
{
    const struct wanted *it = context;
    cache_builder *builder = it->spec->machine.engine->steward ? build_for_container : build;
    return cache_ensure(it->dir, builder, it->spec, err);
}

int template_ensure(const char *cache, const struct template_spec *spec, char ret_dir[PATH_MAX],
                    struct error *err)
{
    auto_buf key = {0};
    describe(spec, &key);
    path_format(ret_dir, "%s/templates/%.32s", cache, digest_of(buf_bytes(&key)).hex);

    bool is_new = !file_exists(ret_dir);
    if (retry_after_panic(spec->machine.engine, ensure_once, &(struct wanted){ret_dir, spec}, err) <
        0)
        return fail_context(err, "build a memory template");
    if (is_new)
        cache_trim(PATH("%s/templates", cache), TEMPLATES_KEPT);
    return 0;
}

int template_spawn_clone(const char *dir, enum template_stage stage, struct machine *machine,
                         struct error *err)
{
    return machine->spec.engine->spawn_clone(machine, MEMORY_FILE(dir, stage), err);
}

int template_restore(const char *dir, enum template_stage stage, struct machine *machine,
                     struct error *err)
{
    auto_buf state = {0};
    if (file_read(STATE_FILE(dir, stage), STATE_MAX, &state) < 0)
        return fail_internal(err, "read the template in %s: %m", dir);
    return machine->spec.engine->restore(machine, buf_bytes(&state), err);
}

struct trial {
    const char *cache;
    const struct machine_spec *spec;
    int64_t patience_ms;
    struct boot_report *report;
};

static int time_boot(const void *context, struct error *err)
{
    const struct trial *trial = context;
    const struct machine_spec *spec = trial->spec;
    struct boot_report *ret = trial->report;
    const char *initramfs = PATH("%s/initramfs-%d", trial->cache, gettid());
    if (write_initramfs(spec, initramfs, err) < 0)
        return -1;
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    struct boot_order order = {.initramfs = initramfs, .deadline = deadline_in(trial->patience_ms)};
    auto_machine machine = boot(spec, &order, err);
    int64_t elapsed = clock_ns(CLOCK_MONOTONIC) - start;
    unlink(initramfs);
    if (!machine)
        return -1;
    if (ret) {
        *ret = (struct boot_report){elapsed, machine->argv, jail_has_own_filter(machine->vmm.pid)};
        machine->argv = (struct strings){0};
    }
    return 0;
}

int template_trial_boot(const char *cache, const struct machine_spec *spec, int64_t patience_ms,
                        struct boot_report *ret, struct error *err)
{
    struct trial trial = {cache, spec, patience_ms, ret};
    return retry_after_panic(spec->engine, time_boot, &trial, err);
}
