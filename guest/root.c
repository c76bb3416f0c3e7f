#include "root.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/file.h"
#include "container.h"
#include "identity.h"
#include "runtimes.h"
#include "shim.h"
#include "system.h"
#include "trust.h"
#include "volumes.h"
#include "warmup.h"
#include "wire/agent.h"

#define THROWAWAY "/throwaway"
/* An image's programs may hang. */
#define PRELOAD_SECONDS 25

static char modules_dir[PATH_MAX];
static const char *const staged[] = {STAGED_MOUNTS, modules_dir};

static bool is_mounted;
static int workspace_fd = -1; /* only in a microVM */
static int namespace_before_trial = -1;

static int add_mount_points(void)
{
    struct utsname kernel;
    uname(&kernel);
    if (!in_container && shim_folder(PATH("/lib/modules/%s", kernel.release), modules_dir) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(staged); i++)
        if (dir_create(PATH(SHIM "%s", staged[i]), 0755) < 0)
            return -1;
    struct stat status;
    if (lstat(IMAGE "/tmp", &status) < 0 &&
        (mkdir(SHIM "/tmp", 0) < 0 || chmod(SHIM "/tmp", 01777) < 0))
        return -1;
    return dir_create(WORKSPACE, 0755) < 0 ? -1 : dir_create(ROOT, 0755);
}

int root_setup(struct bytes usual_trust, struct error *err)
{
    if (!in_container &&
        (system_mount(AGENT_IMAGE_DEVICE, IMAGE, "squashfs", MS_RDONLY, NULL, err) < 0 ||
         system_mount("tmpfs", SHIM, "tmpfs", 0, "mode=755", err) < 0))
        return -1;
    if (identity_setup(err) < 0 || trust_setup(usual_trust, err) < 0)
        return -1;
    if (add_mount_points() < 0 ||
        (in_container ? container_add_refusals() : runtimes_link_folders()) < 0)
        return fail_internal(err, "create the mount points: %m");
    if (in_container)
        return 0;
    return system_mount(AGENT_MODULES_DEVICE, modules_dir, "squashfs", MS_RDONLY, NULL, err);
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

int root_preload(struct bytes lines, struct error *err)
{
    for (const char *line; bytes_take_text(&lines, &line);) {
        pid_t pid = fork();
        /* There is no /proc there, so nothing can fix the boot id for every clone. */
        if (pid == 0) {
            alarm(PRELOAD_SECONDS);
            root_exec_as_nobody(IMAGE, (char *[]){"/bin/sh", "-c", (char *)line, NULL});
        }
        if (pid < 0 || waitpid(pid, NULL, 0) < 0)
            return fail_internal(err, "preload: %m");
    }
    return 0;
}

/* And makes it the working directory. */
static int mount_overlay(const char *workspace, const char *target, const char *more_options)
{
    const char *options = PATH(OVERLAY_FORMAT, workspace, workspace, more_options);
    return mount("overlay", target, "overlay", MS_NOATIME, options) < 0 ? -1 : chdir(target);
}

static int enter_overlay(const char *overlay_options, struct error *err)
{
    if (mount_overlay(WORKSPACE, ROOT, overlay_options) < 0)
        return fail_internal(err, "mount the root: %m");

    /* A sandbox that deleted a mount point gets it back. At worst it loses a mount, not files. */
    for (size_t i = 0; i < ARRAY_LEN(staged); i++)
        if (mount(staged[i], staged[i] + 1, NULL, MS_MOVE, NULL) < 0 &&
            dir_create(staged[i] + 1, 0755) == 0)
            mount(staged[i], staged[i] + 1, NULL, MS_MOVE, NULL);
    if (mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return fail_internal(err, "switch the root: %m");
    return 0;
}

/* While the agent mounts the workspace's ext4, this goes ahead to the overlay. */
static void enter_throwaway_root(void)
{
    if (mount_overlay(THROWAWAY, THROWAWAY "/root", "redirect_dir=on,xino=on") < 0 ||
        chroot(".") < 0)
        _exit(127);
}

void root_park(void)
{
    if (workspace_fd < 0 && mkdir(THROWAWAY, 0755) == 0 &&
        mount("tmpfs", THROWAWAY, "tmpfs", 0, NULL) == 0) {
        mkdir(THROWAWAY "/upper", 0755);
        mkdir(THROWAWAY "/work", 0755);
        mkdir(THROWAWAY "/root", 0755);
    }
    sync();
    warmup_arm(workspace_fd < 0 ? enter_throwaway_root : NULL);
}

int root_mount(struct bytes request, struct error *err)
{
    const char *overlay_options;
    if (!bytes_take_text(&request, &overlay_options))
        return fail_internal(err, "malformed mount request");
    is_mounted = true;
    if (in_container)
        return 0;
    if ((workspace_fd = volume_mount(AGENT_WORKSPACE, WORKSPACE, false, err)) < 0)
        return -1;
    runtimes_mount_data(WORKSPACE);
    return enter_overlay(overlay_options, err);
}

void root_amend_trust(void)
{
    if (is_mounted)
        trust_amend_workspace(workspace_fd);
}

int root_begin_trial(struct error *err)
{
    namespace_before_trial = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return namespace_before_trial < 0 || unshare(CLONE_NEWNS) < 0
               ? fail_internal(err, "begin a trial: %m")
               : 0;
}

int root_end_trial(struct error *err)
{
    auto_fd before = fd_take(&namespace_before_trial);
    volume_forget(AGENT_WORKSPACE);
    workspace_fd = -1;
    is_mounted = false;
    if (setns(before, CLONE_NEWNS) < 0)
        return fail_internal(err, "end a trial: %m");
    return volume_check_unused(AGENT_WORKSPACE, err);
}
