/* The file system that a container's agent starts in. See wire/layout.h. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/major.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "jail/plan.h"
#include "wire/layout.h"

#define PLAIN (MS_NOSUID | MS_NODEV)
#define INERT (PLAIN | MS_NOEXEC)
#define SEALED (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

#define EMPTY_FILE "empty-file"
#define EMPTY_FOLDER "empty-folder"
#define TERMINALS_MAX 256
#define TERMINAL_GROUP 5

static void mount_new(const struct plan *plan, const char *type, const char *inside,
                      unsigned long flags, const char *options)
{
    const char *target = PATH(".%s", inside);
    plan_check(plan, dir_create(target, 0755), inside);
    plan_check(plan, mount(type, target, type, flags, options), inside);
}

static void mount_memory(const struct plan *plan, const char *inside, unsigned long flags,
                         mode_t mode, int64_t bytes)
{
    uid_t root = plan->spec->container->root_id;
    mount_new(plan, "tmpfs", inside, flags,
              PATH("mode=%o,uid=%u,gid=%u,size=%" PRId64, mode, root, root, bytes));
}

/* Guest root cannot write either, since neither has an owner in its namespace. */
static void cover(const struct plan *plan, const char *with, const char *target)
{
    plan_check(plan, mount(with, target, NULL, MS_BIND, NULL), target);
}

static bool is_shown_in_proc(const char *name)
{
    static const char *const shown[] = {".",   "..",      "cgroups", "filesystems",
                                        "sys", "sysvipc", "uptime",  "version"};
    for (size_t i = 0; i < ARRAY_LEN(shown); i++)
        if (text_equal(name, shown[i]))
            return true;
    return false;
}

/* All but what is known to tell nothing of others, so that a later kernel adds no view. */
static void mask_proc(const struct plan *plan)
{
    _Alignas(struct dirent64) char entries[8 * KIB];
    auto_fd proc = open("proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (ssize_t len; (len = getdents64(proc, entries, sizeof entries)) != 0;) {
        plan_check(plan, len, "list /proc");
        for (const struct dirent64 *entry = (void *)entries; (char *)entry < entries + len;
             entry = (const void *)((const char *)entry + entry->d_reclen)) {
            const char *name = entry->d_name;
            if (entry->d_type != DT_LNK && (*name < '0' || *name > '9') && !is_shown_in_proc(name))
                cover(plan, entry->d_type == DT_DIR ? EMPTY_FOLDER : EMPTY_FILE,
                      PATH("proc/%s", name));
        }
    }
}

static void seal(const struct plan *plan, const char *target)
{
    plan_check(plan, mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | INERT, NULL),
               target);
}

static void mount_proc(const struct plan *plan)
{
    mount_new(plan, "proc", "/proc", INERT, NULL);
    plan_check(plan, mknod(EMPTY_FILE, S_IFREG | 0444, 0), "mask /proc");
    plan_check(plan, mkdir(EMPTY_FOLDER, 0555), "mask /proc");
    mask_proc(plan);
    cover(plan, "proc/sys", "proc/sys");
    seal(plan, "proc/sys");
}

static void add_text(const struct plan *plan, const struct jail_text *text)
{
    const char *target = PATH(".%s", text->path), *name = strrchr(target, '/') + 1;
    bool is_cover = text_after(text->path, "/proc/") != NULL;
    if (!is_cover)
        plan_check(plan, dir_create(PATH("%.*s", (int)(name - target), target), 0755), target);
    auto_fd fd = open(is_cover ? name : target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    plan_check(plan, fd < 0 ? -1 : io_write_at(fd, bytes_of_text(text->content), 0), target);
    if (is_cover)
        cover(plan, name, target);
}

/* Runtimes size themselves by the limits that they find here. */
static void show_cgroups(const struct plan *plan)
{
    const struct cgroup *cgroup = plan->spec->cgroup;
    plan_show(plan, cgroup->tree, cgroup->unified ? CONTAINER_CGROUPS : CONTAINER_CGROUPS_BESIDE_V1,
              MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    for (int i = 0; !cgroup->unified && i < CGROUP_CONTROLLERS; i++)
        plan_show(plan, cgroup->dirs[i], PATH(CONTAINER_CGROUPS "/%s", cgroup_controller_names[i]),
                  SEALED);
}

static void mount_devices(const struct plan *plan)
{
    static const struct {
        const char *path;
        unsigned major, minor;
    } devices[] = {
        {"dev/null", MEM_MAJOR, 3},   {"dev/zero", MEM_MAJOR, 5},    {"dev/full", MEM_MAJOR, 7},
        {"dev/random", MEM_MAJOR, 8}, {"dev/urandom", MEM_MAJOR, 9}, {"dev/tty", TTYAUX_MAJOR, 0},
    };
    static const char *const links[][2] = {
        {"pts/ptmx", "dev/ptmx"},          {"/proc/self/fd", "dev/fd"},
        {"/proc/self/fd/0", "dev/stdin"},  {"/proc/self/fd/1", "dev/stdout"},
        {"/proc/self/fd/2", "dev/stderr"},
    };
    const struct jail_container *container = plan->spec->container;
    uid_t root = container->root_id;
    mount_memory(plan, "/dev", MS_NOSUID | MS_NOEXEC, 0755, MIB);
    for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
        const char *path = devices[i].path;
        plan_check(plan, mknod(path, S_IFCHR, makedev(devices[i].major, devices[i].minor)), path);
        plan_check(plan, chown(path, root, root) < 0 ? -1 : chmod(path, 0666), path);
    }
    for (size_t i = 0; i < ARRAY_LEN(links); i++)
        plan_check(plan, symlink(links[i][0], links[i][1]), links[i][1]);
    mount_new(plan, "devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC,
              PATH("gid=%u,mode=620,ptmxmode=666,max=%d", root + TERMINAL_GROUP, TERMINALS_MAX));
    mount_memory(plan, "/dev/shm", PLAIN, 01777, container->memory_bytes / 2);
    mount_new(plan, "mqueue", "/dev/mqueue", INERT, NULL);
}

void plan_enter_container_root(const struct plan *plan)
{
    const struct jail_container *container = plan->spec->container;
    plan_check(plan, setns(container->network_namespace, CLONE_NEWNET), "enter the network");
    plan_begin_root(plan, "/proc", "mode=755,size=1m");
    plan_show(plan, container->agent, CONTAINER_AGENT, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    plan_check(plan, mkdir("." IMAGE, 0755), IMAGE);
    plan_check(plan,
               move_mount(container->image_mount, "", AT_FDCWD, "." IMAGE, MOVE_MOUNT_F_EMPTY_PATH),
               IMAGE);
    plan_check(plan, mkdir("." WORKSPACE, 0755), WORKSPACE);
    plan_check(plan, mkdir("." ROOT, 0755), ROOT);
    mount_memory(plan, SHIM, PLAIN, 0755, 32 * MIB);
    mount_memory(plan, "/run", PLAIN, 0755, container->memory_bytes / 10);
    mount_memory(plan, "/run/lock", INERT, 01777, 5 * MIB);
    mount_devices(plan);
    mount_proc(plan);
    mount_new(plan, "tmpfs", "/sys", INERT, "mode=555,size=64k");
    show_cgroups(plan);
    for (size_t i = 0; i < container->text_count; i++)
        add_text(plan, &container->texts[i]);
    seal(plan, "sys");
    plan_switch_root(plan);
}
