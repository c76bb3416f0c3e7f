/*
 * Firecracker, in our jail and with its own seccomp filters. A template is one of its snapshots.
 * It reads only raw disks, so each machine has a disk server too.
 */
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "engine/agent_calls.h"
#include "engine/disk_server.h"
#include "engine/firecracker_api.h"
#include "engine/firecracker_config.h"
#include "engine/guest_kernel.h"
#include "engine/programs.h"
#include "engine/qemu_disks.h"

#define STATE_FILE "state"
#define STATE_MAX (4 * MIB)
#define OUR_STATE_FILE(machine) PATH("/proc/self/fd/%d/" STATE_FILE, (machine)->shared_fd)

/* A snapshot is for one build of Firecracker, on one kind of CPU and one host kernel. */
static void describe(const struct machine_spec *spec, struct buf *out)
{
    program_describe(spec->vmm, out);
    program_describe(spec->qemu, out);
    guest_kernel_describe_host(out);
    buf_printf(out, "%jd\n", (intmax_t)spec->disk_bytes);
    auto_json *config = firecracker_config(spec, true);
    json_append(config, out);
}

/* It opens files by name, under a user id of its own. Their folders keep all others out. */
static int lend(const struct jail_file *file, struct error *err)
{
    mode_t needed = file->is_writable ? 0666 : 0444;
    struct stat status;
    if (geteuid() == 0 && (stat(file->outside, &status) < 0 ||
                           ((status.st_mode & needed) != needed && chmod(file->outside, needed))))
        return fail_internal(err, "lend %s to Firecracker: %m", file->outside);
    return 0;
}

struct devices {
    int fds[AGENT_SLOTS];
};

static void devices_close(struct devices *devices)
{
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++)
        fd_drop(&devices->fds[slot]);
}

/* `initramfs` is NULL for a clone, which needs no kernel either, and only reads its memory. */
static int spawn(struct machine *machine, const char *initramfs, const char *memory,
                 struct error *err)
{
    const struct machine_spec *spec = &machine->spec;
    const char *kernel = PATH("%s/vmlinux", spec->kernel_dir);
    struct jail_file files[5] = {
        {spec->image, FIRECRACKER_DISKS FIRECRACKER_IMAGE},
        {PATH("%s/modules.sqfs", spec->kernel_dir), FIRECRACKER_DISKS FIRECRACKER_MODULES},
    };
    size_t count = 2;
    if (memory)
        files[count++] = (struct jail_file){memory, FIRECRACKER_MEMORY, initramfs != NULL};
    if (initramfs) {
        files[count++] = (struct jail_file){kernel, FIRECRACKER_KERNEL};
        files[count++] = (struct jail_file){initramfs, FIRECRACKER_INITRAMFS};
    }
    for (size_t i = 0; i < count; i++)
        if (lend(&files[i], err) < 0)
            return -1;

    CLEANUP(devices_close) struct devices devices;
    struct jail_served_file slots[AGENT_SLOTS];
    auto_strings paths = {0};
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++) {
        devices.fds[slot] = -1;
        strings_printf(&paths, FIRECRACKER_DISKS FIRECRACKER_SLOT, slot);
        slots[slot] = (struct jail_served_file){paths.items[slot], AGENT_SLOT_IS_WRITABLE(slot),
                                                &devices.fds[slot]};
    }
    auto_fd console = -1;
    if (io_socket_pair(&machine->console.fd, &console) < 0)
        return fail_internal(err, "create the VMM's socket: %m");

    strings_add(&machine->argv, spec->vmm);
    strings_add(&machine->argv, "--api-sock");
    strings_add(&machine->argv, JAIL_SHARED_FOLDER "/" FIRECRACKER_API_SOCKET);
    strings_add(&machine->argv, "--level");
    strings_add(&machine->argv, "Error");
    struct jail_spec jail = {
        .role = JAIL_FIRECRACKER,
        .argv = machine->argv.items,
        .fds = (int[]){spec->networked ? machine->segment->tap : console, console, console},
        .fd_count = 3,
        .files = files,
        .file_count = count,
        .served = slots,
        .served_count = AGENT_SLOTS,
        .ret_shared_fd = &machine->shared_fd,
    };
    if (machine_spawn(machine, &jail, err) < 0 ||
        disk_server_spawn(machine, devices.fds, console, err) < 0)
        return -1;
    return machine_watch(machine, err);
}

static int await_processes(struct machine *machine, struct error *err)
{
    return disk_server_export(machine, err) < 0 ? -1 : firecracker_connect(machine, err);
}

static int boot(struct machine *machine, const struct boot_order *order, struct error *err)
{
    /* A program that was replaced under the daemon has no template yet, and so comes by here. */
    if (program_find_firecracker(machine->spec.vmm, &(struct program){0}, err) < 0 ||
        spawn(machine, order->initramfs, order->memory, err) < 0 ||
        await_processes(machine, err) < 0)
        return -1;
    auto_json *config = firecracker_config(&machine->spec, order->memory != NULL);
    for (size_t i = 0; i < json_array_size(config); i++) {
        json_t *pair = json_array_get(config, i);
        if (firecracker_call(machine, "PUT", json_string_value(json_array_get(pair, 0)),
                             json_incref(json_array_get(pair, 1)), err) < 0)
            return -1;
    }
    if (firecracker_call(machine, "PUT", "/actions", JSON("{ss}", "action_type", "InstanceStart"),
                         err) < 0)
        return -1;
    return firecracker_dial_agent(machine, order->deadline, err);
}

static int set_state(struct machine *machine, const char *state, struct error *err)
{
    return firecracker_call(machine, "PATCH", "/vm", JSON("{ss}", "state", state), err);
}

/*
 * A "Diff" writes the pages that changed since the boot or the last save. Over the same file, that
 * makes a whole picture, with holes where a "Full" one would have gigabytes of zeros.
 */
static int save(struct machine *machine, struct buf *state, struct error *err)
{
    if (set_state(machine, "Paused", err) < 0 ||
        firecracker_call(machine, "PUT", "/snapshot/create",
                         JSON("{ss ss ss}", "snapshot_type", "Diff", "snapshot_path",
                              JAIL_SHARED_FOLDER "/" STATE_FILE, "mem_file_path",
                              FIRECRACKER_MEMORY),
                         err) < 0)
        return -1;
    if (file_read(OUR_STATE_FILE(machine), STATE_MAX, state) < 0)
        return fail_internal(err, "read the machine's state: %m");
    return 0;
}

static int spawn_clone(struct machine *machine, const char *memory, struct error *err)
{
    return spawn(machine, NULL, memory, err);
}

static int restore(struct machine *machine, struct bytes state, struct error *err)
{
    if (file_replace(OUR_STATE_FILE(machine), state, 0444) < 0)
        return fail_internal(err, "pass the machine's state: %m");
    if (await_processes(machine, err) < 0)
        return -1;
    return firecracker_call(machine, "PUT", "/snapshot/load",
                            JSON("{ss s{ss ss}}", "snapshot_path",
                                 JAIL_SHARED_FOLDER "/" STATE_FILE, "mem_backend", "backend_type",
                                 "File", "backend_path", FIRECRACKER_MEMORY),
                            err);
}

/* A save resets the guest's vsock connections, so the agent waits for a new one. */
static int resume(struct machine *machine, struct error *err)
{
    if (set_state(machine, "Resumed", err) < 0)
        return -1;
    return firecracker_dial_agent(machine, deadline_in(AGENT_CALL_MS), err);
}

/* Firecracker opens the file again, which makes the host forget what it has cached of it. */
static int attach(struct machine *machine, unsigned slot, const int *layers, size_t count,
                  struct error *err)
{
    const char *id = PATH(FIRECRACKER_SLOT, slot);
    if (qemu_attach(machine, slot, layers, count, err) < 0)
        return -1;
    return firecracker_call(
        machine, "PATCH", PATH("/drives/%s", id),
        JSON("{ss ss}", "drive_id", id, "path_on_host", PATH(FIRECRACKER_DISKS "%s", id)), err);
}

/*
 * It has no `pause`: up to 1.16.1, a resume that follows no save leaves vsock waiting for ever. A
 * new top changes nothing that Firecracker sees, so only the disk server hears of it.
 */
const struct engine engine_firecracker = {
    .name = "firecracker",
    .uses_vsock = true,
    .describe = describe,
    .boot = boot,
    .save = save,
    .spawn_clone = spawn_clone,
    .restore = restore,
    .attach = attach,
    .cover = qemu_cover,
    .resume = resume,
};
