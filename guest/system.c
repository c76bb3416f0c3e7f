#include "system.h"

#include <fcntl.h>
#include <linux/major.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/file.h"

#define PLAIN (MS_NOSUID | MS_NODEV)
#define KERNEL (PLAIN | MS_NOEXEC)

int system_mount(const char *source, const char *target, const char *type, unsigned long flags,
                 const char *options, struct error *err)
{
    if (dir_create(target, 0755) < 0 || mount(source, target, type, flags, options) < 0)
        return fail_internal(err, "mount %s: %m", target);
    return 0;
}

static int load_drivers(struct error *err)
{
    auto_strings names = {0};
    if (dir_list("/drivers", &names) < 0)
        return fail_internal(err, "list the drivers: %m");
    for (size_t i = 0; i < names.count; i++) {
        auto_fd fd = open(PATH("/drivers/%s", names.items[i]), O_RDONLY | O_CLOEXEC);
        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            return fail_internal(err, "load %s: %m", names.items[i]);
    }
    return 0;
}

int system_boot(struct error *err)
{
    if (system_mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, "mode=755", err) < 0)
        return -1;
    return load_drivers(err);
}

static int mount_kernel_file_systems(struct error *err)
{
    static const struct {
        const char *type, *target;
        unsigned long flags;
        const char *options;
    } mounts[] = {
        {"proc", "/proc", KERNEL, NULL},
        {"sysfs", "/sys", KERNEL, NULL},
        {"cgroup2", "/sys/fs/cgroup", KERNEL, "nsdelegate"},
        {"devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
        {"tmpfs", "/dev/shm", PLAIN, "mode=1777"},
        {"mqueue", "/dev/mqueue", KERNEL, NULL},
        {"tmpfs", "/run", PLAIN, "mode=755,size=10%"},
        {"tmpfs", "/run/lock", KERNEL, "mode=1777,size=5m"},
    };
    for (size_t i = 0; i < ARRAY_LEN(mounts); i++)
        if (system_mount(mounts[i].type, mounts[i].target, mounts[i].type, mounts[i].flags,
                         mounts[i].options, err) < 0)
            return -1;

    if (symlink("/proc/self/fd", "/dev/fd") < 0 || symlink("/proc/self/fd/0", "/dev/stdin") < 0 ||
        symlink("/proc/self/fd/1", "/dev/stdout") < 0 ||
        symlink("/proc/self/fd/2", "/dev/stderr") < 0)
        return fail_internal(err, "link /dev/fd: %m");
    return 0;
}

/* What udev would provide. The first open of one loads its module. */
static int offer_devices(struct error *err)
{
    static const struct {
        const char *path;
        unsigned minor;
        mode_t mode;
    } devices[] = {
        {"/dev/fuse", 229, 0666},
        {"/dev/net/tun", 200, 0666},
        {"/dev/loop-control", 237, 0600},
    };
    if (dir_create("/dev/net", 0755) < 0)
        return fail_internal(err, "create /dev/net: %m");
    for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
        const char *path = devices[i].path;
        if ((mknod(path, S_IFCHR, makedev(MISC_MAJOR, devices[i].minor)) < 0 && errno != EEXIST) ||
            chmod(path, devices[i].mode) < 0)
            return fail_internal(err, "create %s: %m", path);
    }
    return 0;
}

static int configure_kernel(struct error *err)
{
    static const char *const settings[][2] = {
        {"net/ipv4/ping_group_range", "0 2147483647"},
        {"fs/protected_hardlinks", "1"},
        {"fs/protected_symlinks", "1"},
        {"fs/inotify/max_user_watches", "524288"},
        {"kernel/pid_max", "4194304"},
        /* An idle guest should not wake its host. */
        {"vm/stat_interval", "60"},
        {"vm/compaction_proactiveness", "0"},
    };
    for (size_t i = 0; i < ARRAY_LEN(settings); i++)
        if (file_set(PATH("/proc/sys/%s", settings[i][0]), settings[i][1]) < 0)
            return fail_internal(err, "set %s: %m", settings[i][0]);

    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){65536, 1048576}) < 0)
        return fail_internal(err, "raise the file limit: %m");
    /* However busy the commands keep the machine, the agent must get to answer. */
    struct sched_param priority = {.sched_priority = 1};
    if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority) < 0)
        return fail_internal(err, "raise the agent's priority: %m");
    return 0;
}

int system_setup(struct error *err)
{
    if (mount_kernel_file_systems(err) < 0 || offer_devices(err) < 0)
        return -1;
    return configure_kernel(err);
}
