#include "root.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/file.h"
#include "identity.h"
#include "system.h"
#include "trust.h"
#include "warmup.h"
#include "wire/agent.h"

/* From linux/fs.h, which clashes with sys/mount.h. */
#define FREEZE_FILE_SYSTEM _IOWR('X', 119, int)

#define IMAGE "/image"
#define IDENTITY "/identity"
#define WORKSPACE "/workspace"
#define ROOT "/root"

/* Mounts that are made in the initramfs, and move to the same place in the root. */
static char modules_dir[PATH_MAX];
static const char *const staged[] = {"/dev", "/proc", "/sys", "/run", modules_dir};

static int workspace_fd = -1;

static int mount_modules(struct error *err)
{
    /* A real /lib in our layer would hide an image's link to /usr/lib. */
    struct stat lib;
    bool merged_usr = lstat(IMAGE "/lib", &lib) == 0 && S_ISLNK(lib.st_mode);
    struct utsname kernel;
    uname(&kernel);
    path_format(modules_dir, "%s/lib/modules/%s", merged_usr ? "/usr" : "", kernel.release);
    return system_mount(AGENT_MODULES_DEVICE, modules_dir, "squashfs", MS_RDONLY, NULL, err);
}

int root_setup(struct error *err)
{
    if (system_mount(AGENT_IMAGE_DEVICE, IMAGE, "squashfs", MS_RDONLY, NULL, err) < 0 ||
        mount_modules(err) < 0 ||
        system_mount("tmpfs", IDENTITY, "tmpfs", 0, "mode=755", err) < 0 ||
        identity_setup(IDENTITY, err) < 0 || trust_setup(IDENTITY, IMAGE, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(staged); i++)
        if (dir_create(PATH(IDENTITY "%s", staged[i]), 0755) < 0)
            return fail_internal(err, "create %s: %m", staged[i]);
    if (dir_create(WORKSPACE, 0755) < 0 || dir_create(ROOT, 0755) < 0)
        return fail_internal(err, "create the mount points: %m");
    return 0;
}

_Noreturn void root_exec_as_nobody(const char *root, char **argv)
{
    enum {
        NOBODY = 65534
    };
    char *env[] = {"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", NULL};
    if (chroot(root) == 0 && chdir("/") == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
        execve(argv[0], argv, env);
    _exit(127);
}

void root_park(void)
{
    sync();
    warmup_arm(workspace_fd < 0 ? IMAGE : "/");
}

int root_preload(struct bytes lines, struct error *err)
{
    for (const char *line; bytes_take_text(&lines, &line);) {
        pid_t pid = fork();
        /* There is no /proc there, so nothing can fix the boot id for every clone. */
        if (pid == 0)
            root_exec_as_nobody(IMAGE, (char *[]){"/bin/sh", "-c", (char *)line, NULL});
        if (pid < 0 || waitpid(pid, NULL, 0) < 0)
            return fail_internal(err, "preload: %m");
    }
    return 0;
}

int root_mount(struct bytes request, struct error *err)
{
    const char *overlay_options;
    if (!bytes_take_text(&request, &overlay_options))
        return fail_internal(err, "malformed mount request");

    /* A new workspace reads as zeros, so nothing has to initialise it in the background. */
    if (mount(AGENT_WORKSPACE_DEVICE, WORKSPACE, "ext4", MS_NOATIME,
              "noinit_itable,no_prefetch_block_bitmaps") < 0 ||
        (workspace_fd = open(WORKSPACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_internal(err, "mount the workspace: %m");

    auto_buf options = {0};
    buf_add_text(&options, "lowerdir=" IDENTITY ":" IMAGE ",upperdir=" WORKSPACE
                           "/upper,workdir=" WORKSPACE "/work,");
    buf_add_text(&options, overlay_options);
    if (mount("overlay", ROOT, "overlay", MS_NOATIME, options.data) < 0 || chdir(ROOT) < 0)
        return fail_internal(err, "mount the root: %m");

    /* A sandbox that deleted a mount point gets it back. At worst it loses a mount, not its files.
     */
    for (size_t i = 0; i < ARRAY_LEN(staged); i++)
        if (mount(staged[i], staged[i] + 1, NULL, MS_MOVE, NULL) < 0 &&
            dir_create(staged[i] + 1, 0755) == 0)
            mount(staged[i], staged[i] + 1, NULL, MS_MOVE, NULL);
    if (mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_internal(err, "switch the root: %m");

    return 0;
}

void root_amend_trust(void)
{
    if (workspace_fd >= 0)
        trust_amend_workspace(workspace_fd);
}

int root_freeze(struct error *err)
{
    /* EBUSY: someone in the guest froze it first, which flushed it as well. */
    if (ioctl(workspace_fd, FREEZE_FILE_SYSTEM, 0) < 0 && errno != EBUSY)
        return fail_internal(err, "flush the workspace: %m");
    return 0;
}
