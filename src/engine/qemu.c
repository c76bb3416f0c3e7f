/*
 * QEMU's microvm machine, with KVM or emulated. A template is a memory file that the first boot
 * maps shared, and a migration stream that leaves that memory out.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/io.h"
#include "engine/guest_kernel.h"
#include "engine/programs.h"
#include "engine/qemu_args.h"
#include "engine/qemu_disks.h"
#include "engine/qmp.h"

#define STATE_MS 60000
#define STATE_MAX (64 * MIB)

static void describe(const struct machine_spec *spec, struct buf *out)
{
    program_describe(spec->vmm, out);
    guest_kernel_describe_host(out);
    auto_strings argv = {0};
    qemu_args_hardware(spec, QEMU_MEMORY_PRIVATE, &argv);
    for (size_t i = 0; i < argv.count; i++)
        buf_printf(out, "%s\n", argv.items[i]);
    qemu_args_kernel(spec, out);
}

static bool find_firmware(const char *vmm, const char *name, char out[PATH_MAX])
{
    int bin_len = (int)(strrchr(vmm, '/') - vmm);
    return file_exists(path_format(out, "%.*s/../share/qemu/%s", bin_len, vmm, name)) ||
           file_exists(path_format(out, "/usr/share/qemu/%s", name)) ||
           file_exists(path_format(out, "/usr/share/seabios/%s", name));
}

/* `initramfs` is NULL for a clone, which needs no kernel either, and only reads its memory. */
static int spawn(struct machine *machine, const char *initramfs, const char *memory,
                 struct error *err)
{
    static const char *const firmware[] = {QEMU_FIRMWARE "/bios-microvm.bin",
                                           QEMU_FIRMWARE "/pvh.bin", QEMU_FIRMWARE "/kvmvapic.bin"};
    const struct machine_spec *spec = &machine->spec;
    char firmware_paths[ARRAY_LEN(firmware)][PATH_MAX];
    struct jail_file files[ARRAY_LEN(firmware) + 2];
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LEN(firmware); i++)
        if (find_firmware(spec->vmm, strrchr(firmware[i], '/') + 1, firmware_paths[i]))
            files[count++] = (struct jail_file){firmware_paths[i], firmware[i]};
    const char *kernel = PATH("%s/vmlinux", spec->kernel_dir);
    if (initramfs) {
        files[count++] = (struct jail_file){kernel, QEMU_KERNEL};
        files[count++] = (struct jail_file){initramfs, QEMU_INITRAMFS};
    }

    auto_fd image = open(spec->image, O_RDONLY | O_CLOEXEC);
    if (image < 0)
        return fail_internal(err, "open %s: %m", spec->image);
    auto_fd modules = open(PATH("%s/modules.sqfs", spec->kernel_dir), O_RDONLY | O_CLOEXEC);
    if (modules < 0)
        return fail_internal(err, "open the modules in %s: %m", spec->kernel_dir);
    auto_fd memory_fd = memory ? open(memory, (initramfs ? O_RDWR : O_RDONLY) | O_CLOEXEC) : -1;
    if (memory && memory_fd < 0)
        return fail_internal(err, "open %s: %m", memory);
    auto_fd console = -1;
    auto_fd control = -1;
    auto_fd agent = -1;
    if (io_socket_pair(&machine->console.fd, &console) < 0 ||
        io_socket_pair(&machine->control_fd, &control) < 0 ||
        io_socket_pair(&machine->agent.fd, &agent) < 0)
        return fail_internal(err, "create the VMM's sockets: %m");

    const int fds[QEMU_FD_COUNT] = {
        [QEMU_FD_MEMORY] = memory_fd >= 0 ? memory_fd : console,
        [QEMU_FD_STDOUT] = console,
        [QEMU_FD_STDERR] = console,
        [QEMU_FD_CONSOLE] = console,
        [QEMU_FD_CONTROL] = control,
        [QEMU_FD_AGENT] = agent,
        [QEMU_FD_IMAGE] = image,
        [QEMU_FD_MODULES] = modules,
        [QEMU_FD_TAP] = spec->networked ? machine->segment->tap : -1,
    };
    struct jail_spec jail = {
        .role = spec->engine->emulated ? JAIL_VMM : JAIL_VMM_WITH_KVM,
        .argv = machine->argv.items,
        .fds = fds,
        .fd_count = spec->networked ? QEMU_FD_COUNT : QEMU_FD_TAP,
        .files = files,
        .file_count = count,
    };
    return machine_spawn(machine, &jail, err) < 0 ? -1 : machine_watch(machine, err);
}

static int boot(struct machine *machine, const struct boot_order *order, struct error *err)
{
    qemu_args_hardware(&machine->spec, order->memory ? QEMU_MEMORY_SHARED : QEMU_MEMORY_ANONYMOUS,
                       &machine->argv);
    qemu_args_boot(&machine->spec, &machine->argv);
    if (spawn(machine, order->initramfs, order->memory, err) < 0)
        return -1;
    return qmp_call(machine, "qmp_capabilities", NULL, err);
}

static int spawn_clone(struct machine *machine, const char *memory, struct error *err)
{
    qemu_args_hardware(&machine->spec, QEMU_MEMORY_PRIVATE, &machine->argv);
    strings_add(&machine->argv, "-incoming");
    strings_add(&machine->argv, "defer");
    return spawn(machine, NULL, memory, err);
}

static int pause_machine(struct machine *machine, struct error *err)
{
    return qmp_call(machine, "stop", NULL, err);
}

static int resume_machine(struct machine *machine, struct error *err)
{
    return qmp_call(machine, "cont", NULL, err);
}

/* Returns our end of the stream that QEMU knows as "fd:state". */
static int open_state_stream(struct machine *machine, struct error *err)
{
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, "create a socket: %m");
    if (qmp_call(machine, "migrate-set-capabilities",
                 JSON("{s[{ss sb} {ss sb}]}", "capabilities", "capability", "x-ignore-shared",
                      "state", true, "capability", "events", "state", true),
                 err) < 0 ||
        qmp_call_with_fd(machine, "getfd", JSON("{ss}", "fdname", "state"), theirs, err) < 0)
        return -1;
    return fd_take(&ours);
}

static int save(struct machine *machine, struct buf *state, struct error *err)
{
    struct qmp_migration migration;
    auto_fd stream = open_state_stream(machine, err);
    if (stream < 0 || pause_machine(machine, err) < 0 ||
        qmp_begin_migration(machine, "migrate", "fd:state", &migration, err) < 0)
        return -1;
    ssize_t n = 1;
    for (int64_t deadline = deadline_in(STATE_MS); n > 0 && state->len < STATE_MAX;)
        n = io_read_some(stream, state, 64 * KIB, deadline);
    if (n != 0)
        return fail_internal(err, "QEMU did not finish saving the machine's state");
    return qmp_await_migration(machine, &migration, err);
}

static int restore(struct machine *machine, struct bytes state, struct error *err)
{
    if (qmp_call(machine, "qmp_capabilities", NULL, err) < 0)
        return -1;
    struct qmp_migration migration;
    auto_fd stream = open_state_stream(machine, err);
    if (stream < 0 ||
        qmp_begin_migration(machine, "migrate-incoming", "fd:state", &migration, err) < 0)
        return -1;
    if (io_write_all(stream, state, deadline_in(STATE_MS)) < 0)
        return fail_internal(err, "send the machine's state: %m");
    shutdown(stream, SHUT_WR);
    return qmp_await_migration(machine, &migration, err);
}

#define QEMU_OPERATIONS                                                                            \
    .describe = describe, .boot = boot, .save = save, .spawn_clone = spawn_clone,                  \
    .restore = restore, .attach = qemu_attach, .cover = qemu_cover, .pause = pause_machine,        \
    .resume = resume_machine

const struct engine engine_qemu_kvm = {.name = "qemu-kvm", QEMU_OPERATIONS};
const struct engine engine_qemu_emulated = {
    .name = "qemu-emulated", .emulated = true, QEMU_OPERATIONS};
