#include "disk/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"

/* Everyone is offered the same free device, so each try has one winner. */
#define TRIES_MAX 4096
#define BLOCK_BYTES 4096

/* Where /dev is no devtmpfs, as in a container, a new device has no node. */
static int make_node(const char *name)
{
    auto_buf numbers = {0};
    if (file_read(PATH("/sys/block/%s/dev", name), KIB, &numbers) < 0)
        return -1;
    char *colon;
    unsigned long major = strtoul(buf_text(&numbers), &colon, 10);
    dev_t device = makedev(major, strtoul(colon + 1, NULL, 10));
    return mknod(PATH("/dev/%s", name), S_IFBLK | 0600, device) < 0 && errno != EEXIST ? -1 : 0;
}

static int open_device(int number, int mode, struct loop *ret)
{
    snprintf(ret->name, sizeof ret->name, "loop%d", number);
    const char *path = PATH("/dev/%s", ret->name);
    ret->fd = open(path, mode | O_CLOEXEC);
    if (ret->fd < 0 && errno == ENOENT && make_node(ret->name) == 0)
        ret->fd = open(path, mode | O_CLOEXEC);
    return ret->fd < 0 ? -1 : 0;
}

/* Returns its number. */
static int attach(int file_fd, struct loop *ret)
{
    auto_fd control = open(LOOP_CONTROL, O_RDWR | O_CLOEXEC);
    int flags = fcntl(file_fd, F_GETFL), mode = flags & O_ACCMODE;
    struct loop_config config = {
        .fd = (uint32_t)file_fd,
        .block_size = flags & O_DIRECT ? BLOCK_BYTES : 0,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | (mode == O_RDONLY ? LO_FLAGS_READ_ONLY : 0) |
                         (flags & O_DIRECT ? LO_FLAGS_DIRECT_IO : 0),
    };
    for (int tries = 0; control >= 0 && tries < TRIES_MAX; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number >= 0 && open_device(number, mode, ret) == 0 &&
            ioctl(ret->fd, LOOP_CONFIGURE, &config) == 0)
            return number;
        fd_drop(&ret->fd);
        if (number < 0 || (errno != EBUSY && errno != ENXIO))
            break;
        sleep_ms(tries > 0);
    }
    return -1;
}

int loop_attach(int file_fd, struct loop *ret)
{
    ret->fd = -1;
    return MIN(attach(file_fd, ret), 0);
}

/* It cannot pass to another file while we have it open. */
static bool shows(const struct loop *loop, int file_fd)
{
    struct loop_info64 info;
    struct stat file;
    return ioctl(loop->fd, LOOP_GET_STATUS64, &info) == 0 && fstat(file_fd, &file) == 0 &&
           info.lo_device == file.st_dev && info.lo_inode == file.st_ino &&
           (info.lo_flags & LO_FLAGS_READ_ONLY) && !info.lo_offset && !info.lo_sizelimit;
}

/* Whoever uses device N for a file holds a shared lock on that file's byte N. */
int loop_share(int file_fd, struct loop *ret)
{
    struct flock lock = {.l_type = F_WRLCK};
    ret->fd = -1;
    if (fcntl(file_fd, F_OFD_GETLK, &lock) < 0)
        return -1;
    int number = (int)lock.l_start;
    if (lock.l_type == F_UNLCK || open_device(number, O_RDONLY, ret) < 0 || !shows(ret, file_fd)) {
        fd_drop(&ret->fd);
        if ((number = attach(file_fd, ret)) < 0)
            return -1;
    }
    return fcntl(file_fd, F_OFD_SETLK, &(struct flock){F_RDLCK, .l_start = number, .l_len = 1});
}

int loop_await_unmount(const struct loop *loop, int64_t deadline)
{
    for (;; sleep_ms(1)) {
        auto_fd alone = open(PATH("/dev/%s", loop->name), O_RDONLY | O_EXCL | O_CLOEXEC);
        if (alone >= 0 || errno != EBUSY || monotonic_ms() >= deadline)
            return alone < 0 ? -1 : 0;
    }
}
