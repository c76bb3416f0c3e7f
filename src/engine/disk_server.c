#include "engine/disk_server.h"

#include "base/file.h"
#include "base/io.h"
#include "engine/qemu_args.h"
#include "engine/qmp.h"

enum {
    FD_CONTROL = 3,
    FD_DEVICES,
    FD_COUNT = FD_DEVICES + AGENT_SLOTS
};

/* libfuse takes a mount point of this form for an open device. QEMU wants to find a file there. */
#define DEVICE_PATH "/dev/fd/%u"

int disk_server_spawn(struct machine *machine, const int devices[AGENT_SLOTS], int console_fd,
                      struct error *err)
{
    auto_fd control = -1;
    if (io_socket_pair(&machine->control_fd, &control) < 0)
        return fail_internal(err, "create the disk server's socket: %m");
    int fds[FD_COUNT] = {console_fd, console_fd, console_fd, [FD_CONTROL] = control};
    struct jail_file files[AGENT_SLOTS];
    auto_strings paths = {0};
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++) {
        fds[FD_DEVICES + slot] = devices[slot];
        strings_printf(&paths, DEVICE_PATH, FD_DEVICES + slot);
        files[slot] = (struct jail_file){.inside = paths.items[slot]};
    }
    auto_strings argv = {0};
    qemu_args_disk_server(&machine->spec, FD_CONTROL, &argv);
    struct jail_spec jail = {
        .role = JAIL_DISK_SERVER,
        .argv = argv.items,
        .fds = fds,
        .fd_count = FD_COUNT,
        .files = files,
        .file_count = AGENT_SLOTS,
    };
    return machine_spawn(machine, &jail, err);
}

int disk_server_export(struct machine *machine, struct error *err)
{
    if (qmp_call(machine, "qmp_capabilities", NULL, err) < 0)
        return -1;
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++) {
        const char *node = PATH(QEMU_SLOT_NODE, slot);
        json_t *export =
            JSON("{ss ss ss ss sb}", "type", "fuse", "id", node, "node-name", node, "mountpoint",
                 PATH(DEVICE_PATH, FD_DEVICES + slot), "writable", AGENT_SLOT_IS_WRITABLE(slot));
        if (qmp_call(machine, "block-export-add", export, err) < 0)
            return -1;
    }
    return 0;
}
