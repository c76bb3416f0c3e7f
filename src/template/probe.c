#include "template/probe.h"

#include <fcntl.h>

#include "base/cache.h"
#include "base/log.h"
#include "base/text.h"
#include "image/assets.h"
#include "template/template.h"

/* KVM boots in well under a second. One that needs longer than emulation is of no use. */
#define PROBE_MS 5000
/* When KVM is asked for by name, a slow one will do, as under nested emulation. */
#define PATIENT_PROBE_MS 120000

const char emulation_notice[] =
    "there is no usable KVM, so microVMs are emulated: CPU-bound work runs 15 to 20 times slower, "
    "and the jail around QEMU is the boundary";

struct machine_spec probe_machine_spec(const struct engine_choice *choice,
                                       const struct settings *settings, const char *kernel_dir)
{
    bool automatic = text_equal(settings->guest_aslr, "auto");
    struct machine_spec spec = {
        .engine = choice->engine,
        /* With it, QEMU translates a program's code anew on each exec. */
        .guest_aslr =
            automatic ? !choice->engine->emulated : text_equal(settings->guest_aslr, "on"),
        .uid_base = settings->jail_uid_base,
    };
    TEXT_COPY(spec.vmm, choice->qemu.path);
    TEXT_COPY(spec.kernel_dir, kernel_dir);
    return spec;
}

struct probe {
    const char *cache;
    struct machine_spec spec;
    int64_t patience_ms;
};

/* The verdict is the reason why KVM failed; an empty one says that it works. */
static int run_probe(const char *dir, const void *context, struct error *err)
{
    const struct probe *probe = context;
    struct error verdict = {0};
    log_line("trying whether KVM can boot the guest kernel");
    if (template_trial_boot(probe->cache, &probe->spec, probe->patience_ms, NULL, &verdict) < 0 &&
        text_after(verdict.message, "jail:")) {
        /* That says nothing about KVM, and emulation would fail as well. */
        *err = verdict;
        return -1;
    }
    if (file_replace(PATH("%s/verdict", dir), bytes_of_text(verdict.message), 0600) < 0)
        return fail_internal(err, "write to %s: %m", dir);
    return 0;
}

/* Leaves in choice->reason why KVM cannot be used, or nothing if it can. */
static int try_kvm(const struct home *home, const struct settings *settings, int64_t patience_ms,
                   struct engine_choice *choice, struct error *err)
{
    auto_fd device = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (device < 0) {
        TEXT_COPY(choice->reason, PATH("cannot open /dev/kvm: %m"));
        return 0;
    }
    struct asset kernel;
    if (asset_kernel(home, settings, &kernel, err) < 0)
        return -1;
    struct probe probe = {home->cache, probe_machine_spec(choice, settings, kernel.dir),
                          patience_ms};
    probe.spec.vcpus = 1;
    probe.spec.memory_mb = 256;
    probe.spec.disk_bytes = GIB;
    path_format(probe.spec.image, "%s/modules.sqfs", kernel.dir);

    auto_buf key = {0};
    buf_add_uint(&key, 8, (uint64_t)patience_ms);
    choice->engine->describe(&probe.spec, &key);
    const char *entry = PATH("%s/probes/%.32s", home->cache, digest_of(buf_bytes(&key)).hex);
    auto_buf verdict = {0};
    if (cache_ensure(entry, run_probe, &probe, err) < 0)
        return -1;
    if (file_read(PATH("%s/verdict", entry), MIB, &verdict) < 0)
        return fail_internal(err, "%s is damaged, and safe to delete: %m", entry);
    if (verdict.len > 0)
        TEXT_COPY(choice->reason, PATH("/dev/kvm opens, but a boot failed: %.300s", verdict.data));
    return 0;
}

int probe_engine(const struct home *home, const struct settings *settings,
                 struct engine_choice *ret, struct error *err)
{
    const struct engine *named = engine_named(settings->engine);
    struct engine_choice choice = {.engine = named ? named : &engine_qemu_kvm};
    if (qemu_find(settings->qemu, &choice.qemu, err) < 0)
        return -1;
    if (choice.engine->emulated)
        TEXT_COPY(choice.reason, "the engine setting asks for it");
    else if (try_kvm(home, settings, named ? PATIENT_PROBE_MS : PROBE_MS, &choice, err) < 0)
        return -1;
    else if (!*choice.reason)
        TEXT_COPY(choice.reason, "KVM booted the guest kernel");
    else if (named)
        return fail_internal(err, "the engine %s cannot run: %s", named->name, choice.reason);
    else
        choice.engine = &engine_qemu_emulated;
    *ret = choice;
    return 0;
}

void probe_forget(const struct home *home)
{
    cache_trim(PATH("%s/probes", home->cache), 0);
}
