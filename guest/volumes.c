#include "volumes.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "trim.h"
#include "wire/agent.h"

/* From linux/fs.h, which clashes with sys/mount.h. */
#define FREEZE _IOWR('X', 119, int)
#define THAW _IOWR('X', 120, int)

/* A new disk reads as zeros, so nothing has to initialise it in the background. */
#define OPTIONS "discard,noinit_itable,no_prefetch_block_bitmaps"

#define FREEZE_PATIENCE_MS 500

struct volume {
    bool is_writable, is_frozen, is_error_told;
    int write_error; /* the last, as errno */
    int folder_fd;
    /* Opened at once, since the guest may remove its nodes. */
    int device_fd;
};

static struct volume volumes[AGENT_SLOTS];

#define DEVICE(slot) PATH(AGENT_SLOT_DEVICE_FORMAT, AGENT_SLOT_LETTER(slot))

int volume_mount(uint32_t slot, const char *path, bool read_only, struct error *err)
{
    struct volume *volume = &volumes[slot];
    if (mount(DEVICE(slot), path, "ext4", MS_NOATIME | (read_only ? MS_RDONLY : 0), OPTIONS) < 0 ||
        (volume->folder_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_internal(err, "mount %s: %m", slot == AGENT_WORKSPACE ? "the workspace" : path);
    volume->is_writable = !read_only;
    volume->device_fd = open(DEVICE(slot), O_RDONLY | O_CLOEXEC);
    /* One whose journal had to be replayed is on a writable disk. */
    if (read_only)
        ioctl(volume->device_fd, BLKROSET, &(int){1});
    return volume->folder_fd;
}

void volume_forget(uint32_t slot)
{
    fd_drop(&volumes[slot].folder_fd);
    fd_drop(&volumes[slot].device_fd);
    volumes[slot].is_writable = false;
    volumes[slot].write_error = 0;
}

int volume_check_unused(uint32_t slot, struct error *err)
{
    auto_fd fd = open(DEVICE(slot), O_RDONLY | O_EXCL | O_CLOEXEC);
    return fd < 0 || ioctl(fd, BLKFLSBUF) < 0 ? fail_internal(err, "free a disk's slot: %m") : 0;
}

/* What is missing on the way belongs to the sandbox's user. */
static void make_mount_point(const char *path, uid_t uid, gid_t gid)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        const char *folder = PATH("%.*s", (int)(end - path), path);
        if (mkdir(folder, 0755) == 0 && chown(folder, uid, gid) < 0)
            return;
    }
}

/* Opening the file system is enough, so it is mounted nowhere. */
static int replay_journal(uint32_t slot, struct error *err)
{
    auto_fd context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", DEVICE(slot), 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return fail_internal(err, "read a drive's file system: %m");
    fd_drop(&context);
    return file_sync(DEVICE(slot)) < 0 ? fail_internal(err, "flush a drive: %m") : 0;
}

int volume_mount_drive(struct bytes request, struct error *err)
{
    uint32_t slot, flags, uid, gid;
    const char *path;
    if (!bytes_take_u32(&request, &slot) || !bytes_take_u32(&request, &flags) ||
        !bytes_take_u32(&request, &uid) || !bytes_take_u32(&request, &gid) ||
        !bytes_take_text(&request, &path) || slot >= AGENT_SLOTS)
        return fail_internal(err, "malformed request for a drive");
    if (!*path)
        return replay_journal(slot, err);
    make_mount_point(path, uid, gid);
    int fd = volume_mount(slot, path, flags & AGENT_DRIVE_READ_ONLY, err);
    if (fd >= 0 && flags == AGENT_DRIVE_NEW && (fchown(fd, uid, gid) < 0 || fsync(fd) < 0))
        return fail_internal(err, "hand %s to the user: %m", path);
    return MIN(fd, 0);
}

static struct volume *find_writable(struct bytes request, struct error *err)
{
    uint32_t slot;
    if (bytes_take_u32(&request, &slot) && slot < AGENT_SLOTS && volumes[slot].is_writable)
        return &volumes[slot];
    error_set(err, 500, "internal", "no such disk is mounted");
    return NULL;
}

/* A file's data that could not be written does not fail a freeze. Only this tells of it, once. */
static void write_out(struct volume *volume)
{
    if (syncfs(volume->folder_fd) == 0)
        return;
    volume->write_error = errno;
    volume->is_error_told = false;
}

/* Failures are told by the freeze that follows. */
static void flush(struct volume *volume)
{
    write_out(volume);
    trim_freed_space(volume->folder_fd, volume->device_fd, AGENT_SLOT_LETTER(volume - volumes));
}

/* EBUSY: someone in the guest froze it first, which flushed it as well. It is theirs to thaw. */
static int freeze(struct volume *volume, struct error *err)
{
    if (ioctl(volume->folder_fd, FREEZE, 0) == 0)
        volume->is_frozen = true;
    else if (errno != EBUSY)
        return fail_internal(err, "flush a disk: %m");
    write_out(volume);
    if (!volume->write_error || volume->is_error_told)
        return 0;
    volume->is_error_told = true;
    return fail_internal(err, "some writes never reached a disk: %s",
                         strerror(volume->write_error));
}

static void thaw(struct volume *volume)
{
    if (volume->is_frozen)
        ioctl(volume->folder_fd, THAW, 0);
    volume->is_frozen = false;
}

int volume_flush(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (volume)
        flush(volume);
    return volume ? 0 : -1;
}

/* They stay stopped until this process ends, and then repeat their call unawares. */
static void interrupt_splices(void)
{
    auto_strings processes = {0};
    dir_list("/proc", &processes);
    for (size_t i = 0; i < processes.count; i++) {
        const char *tasks = PATH("/proc/%s/task", processes.items[i]);
        auto_strings threads = {0};
        dir_list(tasks, &threads);
        for (size_t j = 0; j < threads.count; j++) {
            pid_t thread = (pid_t)strtol(threads.items[j], NULL, 10);
            int64_t call;
            if (file_read_number(PATH("%s/%d/syscall", tasks, thread), "", &call) == 0 &&
                call == SYS_splice && ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0)
                ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        }
    }
}

/*
 * A splice into a file counts as a write for as long as it waits for its pipe, as in `… | cat >log`
 * with some cats. The freeze would wait for that, and every other writer for the freeze.
 */
int volume_freeze(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (!volume)
        return -1;
    pid_t helper = fork();
    if (helper < 0)
        return fail_internal(err, "prepare to freeze a disk: %m");
    if (helper == 0) {
        for (;;) {
            sleep_ms(FREEZE_PATIENCE_MS);
            interrupt_splices();
        }
    }
    int result = freeze(volume, err);
    /* The agent's loop reaps it, so that the disk does not stay frozen meanwhile. */
    kill(helper, SIGKILL);
    return result;
}

int volume_thaw(struct bytes request, struct error *err)
{
    struct volume *volume = find_writable(request, err);
    if (volume)
        thaw(volume);
    return volume ? 0 : -1;
}

void volumes_thaw_all(void)
{
    for (size_t i = 0; i < AGENT_SLOTS; i++)
        thaw(&volumes[i]);
}

int volumes_close(struct error *err)
{
    int result = 0;
    for (struct volume *it = volumes; it < volumes + AGENT_SLOTS; it++) {
        if (!it->is_writable)
            continue;
        flush(it);
        /* A session that has lost a write at any time does not end as if it were whole. */
        it->is_error_told = false;
        result |= freeze(it, err);
    }
    return result;
}
