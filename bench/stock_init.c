/*
 * The first process of stock_qemu.py's guest. It mounts the image under an overlay on ext4, as the
 * agent does, and runs the script beside it there, on the serial port.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

static void check(long result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(1);
    }
}

static void mount_at(const char *target, const char *source, const char *type, unsigned long flags,
                     const char *options)
{
    mkdir(target, 0755);
    check(mount(source, target, type, flags, options), target);
}

static void load_modules(void)
{
    glob_t modules;
    check(-glob("/*.ko", 0, NULL, &modules), "modules");
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        check(syscall(SYS_finit_module, fd, "", 0), modules.gl_pathv[i]);
    }
    globfree(&modules);
}

int main(void)
{
    struct termios raw;
    check(tcgetattr(STDIN_FILENO, &raw), "console");
    cfmakeraw(&raw);
    check(tcsetattr(STDIN_FILENO, TCSANOW, &raw), "console");

    load_modules();
    mount_at("/dev", "dev", "devtmpfs", 0, NULL);
    mount_at("/image", "/dev/vda", "squashfs", MS_RDONLY, NULL);
    mount_at("/disk", "/dev/vdb", "ext4", MS_NOATIME, "noinit_itable");
    mkdir("/disk/upper", 0755);
    mkdir("/disk/work", 0755);
    mount_at("/root", "overlay", "overlay", MS_NOATIME,
             "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work");
    mount_at("/root/dev", "dev", "devtmpfs", 0, NULL);
    mount_at("/root/proc", "proc", "proc", 0, NULL);
    mount_at("/root/sys", "sys", "sysfs", 0, NULL);
    check(dup2(open("/script", O_RDONLY), 9), "script");
    check(chroot("/root"), "chroot");
    check(chdir("/"), "chdir");
    execl("/bin/sh", "sh", "/proc/self/fd/9", (char *)NULL);
    perror("sh");
    return 1;
}
