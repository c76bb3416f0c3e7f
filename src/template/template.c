#include "template/template.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "engine/agent_calls.h"
#include "image/initramfs.h"

#define TEMPLATES_KEPT 8
#define STATE_MAX (64 * MIB)

/* The kernel's work after boot would otherwise be repeated by every clone. */
#define SETTLE_MS 1500

/* What these read stays in the page cache, which all clones share. */
static const char preload[] = "cat /etc/group /etc/passwd; /usr/bin/true; bash -c 'ls -l /'\0"
                              "node -e 'console.log(1)'\0"
                              "python3 -c 'import json, subprocess'\0"
                              "git --version; sudo --version";

static struct machine *boot(const struct machine_spec *spec, const char *initramfs, int memory_fd,
                            int64_t patience_ms, struct error *err)
{
    char name[ID_SIZE];
    id_generate("boot_", name);
    auto_machine machine = machine_new(spec, name, err);
    if (!machine)
        return NULL;
    if (spec->engine->boot(machine, initramfs, memory_fd, err) < 0 ||
        agent_await_boot(machine, deadline_in(patience_ms), err) < 0) {
        machine_blame(machine, err);
        return NULL;
    }
    return TAKE(machine);
}

static int prepare_and_save(struct machine *machine, struct buf *state, struct error *err)
{
    if (agent_call(machine, AGENT_SETUP, bytes_of(NULL, 0), err) < 0 ||
        agent_call(machine, AGENT_PRELOAD, bytes_of(preload, sizeof preload), err) < 0)
        return -1;
    sleep_ms(SETTLE_MS);
    return machine->spec.engine->save(machine, state, err);
}

static int build(const char *dir, const void *context, struct error *err)
{
    const struct machine_spec *spec = context;
    log_line("booting a machine of %" PRId64 " vCPUs once, to save a memory template", spec->vcpus);
    const char *initramfs = PATH("%s/initramfs", dir);
    if (initramfs_write(spec->kernel_dir, initramfs, err) < 0)
        return -1;
    auto_fd memory = open(PATH("%s/memory", dir), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (memory < 0 || ftruncate(memory, spec->memory_mb * MIB) < 0)
        return fail_internal(err, "create a memory file in %s: %m", dir);

    auto_machine machine = boot(spec, initramfs, memory, AGENT_CALL_MS, err);
    if (!machine)
        return -1;
    auto_buf state = {0};
    if (prepare_and_save(machine, &state, err) < 0)
        return machine_blame(machine, err);
    /* The only process that could write the memory file ends before anyone else sees it. */
    machine_stop(machine, 0);
    if (file_replace(PATH("%s/state", dir), buf_bytes(&state), 0400) < 0 || unlink(initramfs) < 0)
        return fail_internal(err, "save the machine's state in %s: %m", dir);
    return 0;
}

int template_ensure(const char *cache, const struct template_spec *spec, char ret_dir[PATH_MAX],
                    struct error *err)
{
    auto_buf key = {0};
    buf_printf(&key, "%s %s %s\n", spec->kernel.hex, spec->image.hex,
               initramfs_agent_digest()->hex);
    buf_add(&key, preload, sizeof preload);
    spec->machine.engine->describe(&spec->machine, &key);
    path_format(ret_dir, "%s/templates/%.32s", cache, digest_of(buf_bytes(&key)).hex);

    bool is_new = !file_exists(ret_dir);
    if (cache_ensure(ret_dir, build, &spec->machine, err) < 0)
        return fail_context(err, "build a memory template");
    if (is_new)
        cache_trim(PATH("%s/templates", cache), TEMPLATES_KEPT);
    return 0;
}

int template_spawn_clone(const char *dir, struct machine *machine, struct error *err)
{
    auto_fd memory = open(PATH("%s/memory", dir), O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return fail_internal(err, "open the template in %s: %m", dir);
    return machine->spec.engine->spawn_clone(machine, memory, err);
}

int template_restore(const char *dir, struct machine *machine, struct error *err)
{
    auto_buf state = {0};
    if (file_read(PATH("%s/state", dir), STATE_MAX, &state) < 0)
        return fail_internal(err, "read the template in %s: %m", dir);
    return machine->spec.engine->restore(machine, buf_bytes(&state), err);
}

int template_trial_boot(const char *cache, const struct machine_spec *spec, int64_t patience_ms,
                        struct boot_report *ret, struct error *err)
{
    const char *initramfs = PATH("%s/initramfs-%d", cache, gettid());
    if (initramfs_write(spec->kernel_dir, initramfs, err) < 0)
        return -1;
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    auto_machine machine = boot(spec, initramfs, -1, patience_ms, err);
    int64_t elapsed = clock_ns(CLOCK_MONOTONIC) - start;
    unlink(initramfs);
    if (!machine)
        return -1;
    if (ret) {
        *ret = (struct boot_report){.elapsed_ns = elapsed, .argv = machine->argv};
        machine->argv = (struct strings){0};
    }
    return 0;
}
