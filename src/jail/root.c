/* The file system that a jail shows. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "jail/plan.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/* What the dynamic loader needs, on any of the usual layouts. */
static const char *const library_paths[] = {
    "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/lib64",
    "/etc/ld.so.cache",
};

/* The working directory is the new root; absolute paths still lead to the host's files. */
static void make_node(const struct plan *plan, const char *inside, bool is_folder)
{
    const char *target = PATH(".%s", inside);
    int folder_len = (int)(strrchr(target, '/') - target);
    plan_check(plan, dir_create(PATH("%.*s", folder_len, target), 0755), inside);
    plan_check(plan, is_folder ? mkdir(target, 0755) : mknod(target, S_IFREG, 0), inside);
}

void plan_show(const struct plan *plan, const char *outside, const char *inside, uint64_t flags)
{
    auto_fd tree = open_tree(AT_FDCWD, outside, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct stat status = {0};
    plan_check(plan, tree < 0 ? -1 : fstat(tree, &status), outside);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | flags};
    plan_check(
        plan, mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
        outside);
    make_node(plan, inside, S_ISDIR(status.st_mode));
    plan_check(plan, move_mount(tree, "", AT_FDCWD, PATH(".%s", inside), MOVE_MOUNT_F_EMPTY_PATH),
               inside);
}

static void show_file(const struct plan *plan, const struct jail_file *file)
{
    if (file->outside)
        plan_show(plan, file->outside, file->inside,
                  (file->is_writable ? 0 : MOUNT_ATTR_RDONLY) | MOUNT_ATTR_NODEV |
                      MOUNT_ATTR_NOEXEC);
    else
        make_node(plan, file->inside, false);
}

/* Here and not in the parent, since FUSE wants its device opened in the mount's user namespace. */
static void mount_served_file(const struct plan *plan, const struct jail_served_file *file)
{
    auto_fd device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    plan_check(plan, device, "/dev/fuse");
    make_node(plan, file->inside, false);
    const char *options =
        PATH("fd=%d,rootmode=%o,user_id=%u,group_id=%u", device, S_IFREG, plan->uid, plan->uid);
    plan_check(plan,
               mount("served", PATH(".%s", file->inside), "fuse",
                     INERT | MS_NOATIME | (file->is_writable ? 0 : MS_RDONLY), options),
               "mount a FUSE file");
    plan_hand_over(plan, device, file->ret_device_fd);
}

static void mount_shared_folder(const struct plan *plan)
{
    const char *options = PATH("mode=700,uid=%u,gid=%u,size=4m,nr_inodes=16", plan->uid, plan->uid);
    make_node(plan, JAIL_SHARED_FOLDER, true);
    plan_check(plan,
               mount("shared", "." JAIL_SHARED_FOLDER, "tmpfs", INERT | MS_NOSYMFOLLOW, options),
               JAIL_SHARED_FOLDER);
    auto_fd folder = open("." JAIL_SHARED_FOLDER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    plan_check(plan, folder, JAIL_SHARED_FOLDER);
    plan_hand_over(plan, folder, plan->spec->ret_shared_fd);
}

static void show_kvm(const struct plan *plan)
{
    if (!plan->privileged) {
        plan_show(plan, "/dev/kvm", "/dev/kvm", MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
        return;
    }
    struct stat device = {0};
    plan_check(plan, stat("/dev/kvm", &device), "/dev/kvm");
    plan_check(plan, mkdir("dev", 0755), "/dev");
    plan_check(plan, mknod("dev/kvm", S_IFCHR | 0600, device.st_rdev), "/dev/kvm");
    plan_check(plan, chown("dev/kvm", plan->uid, plan->uid), "/dev/kvm");
}

void plan_begin_root(const struct plan *plan, const char *over, const char *options)
{
    umask(022);
    plan_check(plan, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
    plan_check(plan, mount("jail", over, "tmpfs", MS_NOSUID, options), "mount a root");
    plan_check(plan, chdir(over), "mount a root");
}

void plan_switch_root(const struct plan *plan)
{
    plan_check(plan, syscall(SYS_pivot_root, ".", "."), "switch the root");
    plan_check(plan, umount2(".", MNT_DETACH), "drop the host's root");
    plan_check(plan, chdir("/"), "enter the root");
    plan_check(plan, sethostname("jail", strlen("jail")), "hide the host name");
}

void plan_enter_root(const struct plan *plan)
{
    const struct jail_spec *spec = plan->spec;
    plan_begin_root(plan, "/sys", "mode=755,size=64k");
    for (size_t i = 0; i < ARRAY_LEN(library_paths); i++)
        if (file_exists(library_paths[i]))
            plan_show(plan, library_paths[i], library_paths[i],
                      MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (!spec->program)
        plan_show(plan, spec->argv[0], spec->argv[0], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    for (size_t i = 0; i < spec->file_count; i++)
        show_file(plan, &spec->files[i]);
    for (size_t i = 0; i < spec->served_count; i++)
        mount_served_file(plan, &spec->served[i]);
    if (spec->ret_shared_fd)
        mount_shared_folder(plan);
    if (spec->role == JAIL_VMM_WITH_KVM || spec->role == JAIL_FIRECRACKER)
        show_kvm(plan);

    plan_switch_root(plan);
    plan_check(plan, mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY | MS_NOSUID, NULL),
               "seal the root");
}
