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

#define FILTERED_MARK(dir) PATH("%s/filtered", dir)

const char emulation_notice[] =
    "there is no usable KVM, so microVMs are emulated: CPU-bound work runs 15 to 25 times slower, "
    "and the jail around QEMU is the boundary; as root, `isolation = container` gives native "
    "speed, at the price of sharing the host's kernel with the sandboxes";

const char unfiltered_notice[] =
    "this Firecracker was built without seccomp filters, so only the jail's wider one holds";

struct machine_spec probe_machine_spec(const struct engine_choice *choice,
                                       const struct settings *settings, const char *kernel_dir)
{
    bool automatic = text_equal(settings->guest_aslr, "auto");
    struct machine_spec spec = {
        .engine = choice->engine,
        /* With it, QEMU translates a program's code anew on each exec. */
        .guest_aslr =
            automatic ? !choice->engine->emulated : text_equal(settings->guest_aslr, "on"),
        .guest_hardening = !choice->engine->emulated || text_equal(settings->guest_hardening, "on"),
        .uid_base = settings->jail_uid_base,
    };
    TEXT_COPY(spec.qemu, choice->qemu.path);
    TEXT_COPY(spec.vmm,
              choice->engine == &engine_firecracker ? choice->firecracker.path : spec.qemu);
    TEXT_COPY(spec.kernel_dir, kernel_dir);
    return spec;
}

struct probe {
    const char *cache;
    struct machine_spec spec;
    int64_t patience_ms;
};

/* The verdict is the reason why the boot failed; an empty one says that it works. */
static int run_probe(const char *dir, const void *context, struct error *err)
{
    const struct probe *probe = context;
    struct error verdict = {0};
    struct boot_report report = {0};
    log_line("trying whether %s can boot the guest kernel", probe->spec.engine->name);
    if (template_trial_boot(probe->cache, &probe->spec, probe->patience_ms, &report, &verdict) == 0)
        verdict = (struct error){0};
    strings_free(&report.argv);
    /* That says nothing about KVM, and may be mended by the next try. */
    if (text_after(verdict.message, JAIL_FAILURE)) {
        *err = verdict;
        return -1;
    }
    if (file_replace(PATH("%s/verdict", dir), bytes_of_text(verdict.message), 0600) < 0 ||
        (report.has_own_filter && file_replace(FILTERED_MARK(dir), bytes_of_text(""), 0600) < 0))
        return fail_internal(err, "write to %s: %m", dir);
    return 0;
}

struct trial {
    const struct home *home;
    const struct settings *settings;
    int64_t patience_ms;
};

static int refuse(struct engine_choice *choice, const char *reason)
{
    TEXT_COPY(choice->reason, reason);
    return 0;
}

/* Each of these returns 1 if the engine works, or 0 with choice->reason saying why not. */
static int try_kvm(const struct trial *trial, const struct engine *engine,
                   struct engine_choice *choice, struct error *err)
{
    const struct home *home = trial->home;
    auto_fd device = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (device < 0)
        return refuse(choice, PATH("cannot open /dev/kvm: %m"));
    struct asset kernel;
    if (asset_kernel(home, trial->settings, &kernel, err) < 0)
        return -1;
    choice->engine = engine;
    struct probe probe = {home->cache, probe_machine_spec(choice, trial->settings, kernel.dir),
                          trial->patience_ms};
    probe.spec.vcpus = 1;
    probe.spec.memory_mb = 256;
    probe.spec.disk_bytes = GIB;
    path_format(probe.spec.image, "%s/modules.sqfs", kernel.dir);

    auto_buf key = {0};
    buf_add_uint(&key, 8, (uint64_t)trial->patience_ms);
    engine->describe(&probe.spec, &key);
    const char *entry = PATH("%s/probes/%.32s", home->cache, digest_of(buf_bytes(&key)).hex);
    auto_buf verdict = {0};
    if (cache_ensure(entry, run_probe, &probe, err) < 0)
        return -1;
    if (file_read(PATH("%s/verdict", entry), MIB, &verdict) < 0)
        return fail_internal(err, "%s is damaged, and safe to delete: %m", entry);
    if (verdict.len > 0)
        return refuse(choice, PATH("/dev/kvm opens, but a boot failed: %.400s", verdict.data));
    choice->lacks_own_filters = engine == &engine_firecracker && !file_exists(FILTERED_MARK(entry));
    TEXT_COPY(choice->reason, "KVM booted the guest kernel");
    return 1;
}

static int try_firecracker(const struct trial *trial, struct engine_choice *choice,
                           struct error *err)
{
    if (program_find_firecracker(trial->settings->firecracker, &choice->firecracker, err) < 0)
        return refuse(choice, err->message);
    auto_fd device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (device < 0)
        return refuse(choice, PATH("cannot open /dev/fuse, through which it gets its disks: %m"));
    int works = try_kvm(trial, &engine_firecracker, choice, err);
    /* Its jail needs more of the host than QEMU's does. */
    return works < 0 && text_after(err->message, JAIL_FAILURE) ? refuse(choice, err->message)
                                                               : works;
}

static int try_named(const struct trial *trial, const struct engine *engine,
                     struct engine_choice *choice, struct error *err)
{
    if (engine->emulated) {
        choice->engine = engine;
        TEXT_COPY(choice->reason, "the engine setting asks for it");
        return 0;
    }
    int works = engine == &engine_firecracker ? try_firecracker(trial, choice, err)
                                              : try_kvm(trial, engine, choice, err);
    if (works == 0)
        return fail_internal(err, "the engine %s cannot run: %s", engine->name, choice->reason);
    return MIN(works, 0);
}

static int try_best(const struct trial *trial, struct engine_choice *choice, struct error *err)
{
    int works = 0;
    if (text_equal(trial->settings->engine, "auto") &&
        (works = try_firecracker(trial, choice, err)) == 0)
        TEXT_COPY(choice->why_not_firecracker, choice->reason);
    if (works == 0 && (works = try_kvm(trial, &engine_qemu_kvm, choice, err)) == 0)
        choice->engine = &engine_qemu_emulated;
    return MIN(works, 0);
}

int probe_engine(const struct home *home, const struct settings *settings,
                 struct engine_choice *ret, struct error *err)
{
    const struct engine *named = engine_named(settings->engine);
    struct trial trial = {home, settings, named ? PATIENT_PROBE_MS : PROBE_MS};
    struct engine_choice choice = {0};
    if (program_find_qemu(settings->qemu, &choice.qemu, err) < 0 ||
        (named ? try_named(&trial, named, &choice, err) : try_best(&trial, &choice, err)) < 0)
        return -1;
    *ret = choice;
    return 0;
}

void probe_forget(const struct home *home)
{
    cache_trim(PATH("%s/probes", home->cache), 0);
}
