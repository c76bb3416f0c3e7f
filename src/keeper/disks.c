#include "keeper/disks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "disk/workspace.h"
#include "engine/agent_calls.h"

#define SCRATCH_LAYER "scratch.qcow2"
#define FULL_BELOW MIB

static int attach(struct keeper *keeper, unsigned slot, const json_t *sealed, int top_fd,
                  struct error *err)
{
    size_t count = json_array_size(sealed), opened = 0;
    auto_free int *fds = must(calloc(count + 1, sizeof(int)));
    int result = 0;
    for (; opened < count && result == 0; opened++) {
        const char *path = json_string_value(json_array_get(sealed, opened));
        fds[opened] = open(path, O_RDONLY | O_CLOEXEC);
        if (fds[opened] < 0)
            result = fail_internal(err, "open the layer %s: %m", path);
    }
    fds[count] = top_fd;
    struct machine *machine = keeper->machine;
    if (result == 0)
        result = machine->spec.engine->attach(machine, slot, fds, count + (top_fd >= 0), err);
    while (opened > 0)
        fd_drop(&fds[--opened]);
    return result;
}

static int create_top(struct top *top, const char *blank, struct error *err)
{
    top->fd = layer_create(top->path, blank, top->bytes, err);
    top->exists = top->fd >= 0;
    return top->exists ? 0 : -1;
}

static int create_scratch(int64_t bytes, struct error *err)
{
    int fd = layer_create_unsynced(SCRATCH_LAYER, bytes, err);
    unlink(SCRATCH_LAYER);
    return fd;
}

int disks_create_workspace(struct keeper *keeper, const char *blank, struct error *err)
{
    keeper->tops[AGENT_WORKSPACE].bytes = keeper->machine->spec.disk_bytes;
    return create_top(&keeper->tops[AGENT_WORKSPACE], blank, err);
}

int disks_attach_workspace(struct keeper *keeper, const json_t *sealed, struct error *err)
{
    return attach(keeper, AGENT_WORKSPACE, sealed, keeper->tops[AGENT_WORKSPACE].fd, err);
}

int disks_attach_scratch(struct keeper *keeper, const char *blank, struct error *err)
{
    auto_json *sealed = JSON("[s]", blank);
    auto_fd top = create_scratch(keeper->machine->spec.disk_bytes, err);
    return top < 0 ? -1 : attach(keeper, AGENT_WORKSPACE, sealed, top, err);
}

/* With an empty `path` the guest only replays the drive's journal. */
static int mount_drive(struct keeper *keeper, unsigned slot, const json_t *drive, const char *path,
                       struct error *err)
{
    struct drive_order order = {
        .slot = slot,
        .flags = !*json_text_at(drive, "layer") ? AGENT_DRIVE_READ_ONLY
                 : json_bool_at(drive, "isNew") ? AGENT_DRIVE_NEW
                                                : 0,
        .uid = (uid_t)json_int_at(drive, "uid"),
        .gid = (gid_t)json_int_at(drive, "gid"),
        .path = path,
    };
    return agent_mount_drive(keeper->machine, &order, err);
}

/*
 * For a reader of a drive that was not left clean. Its journal is replayed into a layer that is
 * thrown away, and which the guest can no longer write by the time its programs run.
 */
static int mount_replayed(struct keeper *keeper, unsigned index, const json_t *drive,
                          struct error *err)
{
    unsigned writable = AGENT_WRITABLE_DRIVES + index, slot = AGENT_READ_ONLY_DRIVES + index;
    const json_t *sealed = json_object_get(drive, "sealed");
    auto_fd top = create_scratch(json_int_at(drive, "bytes"), err);
    if (top < 0 || attach(keeper, writable, sealed, top, err) < 0 ||
        mount_drive(keeper, writable, drive, "", err) < 0 ||
        attach(keeper, writable, NULL, -1, err) < 0)
        return -1;
    auto_fd reader = open(PATH("/proc/self/fd/%d", top), O_RDONLY | O_CLOEXEC);
    if (reader < 0)
        return fail_internal(err, "open a replayed layer: %m");
    if (attach(keeper, slot, sealed, reader, err) < 0)
        return -1;
    return mount_drive(keeper, slot, drive, json_text_at(drive, "path"), err);
}

static int add_drive(struct keeper *keeper, unsigned index, const json_t *drive, struct error *err)
{
    const char *layer = json_text_at(drive, "layer"), *blank = json_text_at(drive, "blank");
    const char *path = json_text_at(drive, "path");
    bool needs_top = *layer || json_bool_at(drive, "scratch");
    unsigned slot = (needs_top ? AGENT_WRITABLE_DRIVES : AGENT_READ_ONLY_DRIVES) + index;
    struct top *top = &keeper->tops[slot];
    TEXT_COPY(top->path, layer);
    top->bytes = json_int_at(drive, "bytes");
    if (*layer && (machine_allow_disk(keeper->machine, top->bytes, err) < 0 ||
                   create_top(top, *blank ? blank : NULL, err) < 0))
        return -1;
    if (needs_top && !*layer && !(top->exists = (top->fd = create_scratch(top->bytes, err)) >= 0))
        return -1;
    if (attach(keeper, slot, json_object_get(drive, "sealed"), needs_top ? top->fd : -1, err) < 0)
        return -1;
    if (!*path || mount_drive(keeper, slot, drive, path, err) == 0)
        return 0;
    return !needs_top && err->status == 400 ? mount_replayed(keeper, index, drive, err) : -1;
}

int disks_add_drives(struct keeper *keeper, const json_t *drives, struct error *err)
{
    if (json_array_size(drives) > AGENT_DRIVES_MAX)
        return fail_input(err, "a sandbox can have at most %d drives", AGENT_DRIVES_MAX);
    for (unsigned i = 0; i < json_array_size(drives); i++)
        if (add_drive(keeper, i, json_array_get(drives, i), err) < 0)
            return -1;
    return 0;
}

int64_t disks_written_bytes(const struct keeper *keeper)
{
    int64_t bytes = 0;
    struct stat status;
    for (const struct top *it = keeper->tops; it < keeper->tops + AGENT_SLOTS; it++)
        if (it->exists && fstat(it->fd, &status) == 0)
            bytes += status.st_blocks * 512;
    return bytes;
}

bool disks_write_drives(const struct keeper *keeper)
{
    for (unsigned slot = AGENT_WRITABLE_DRIVES; slot < AGENT_SLOTS; slot++)
        if (*keeper->tops[slot].path)
            return true;
    return false;
}

void disks_explain_failure(struct error *err)
{
    struct disk_space space;
    if (dir_space(".", &space) == 0 && space.available < FULL_BELOW)
        error_prefix(err, "the host's disk is full");
}

void disks_remove(const struct keeper *keeper)
{
    for (const struct top *it = keeper->tops; it < keeper->tops + AGENT_SLOTS; it++)
        if (*it->path)
            unlink(it->path);
}
