#include "view.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "shim.h"
#include "wire/agent.h"
#include "wire/tar.h"

#define WORKSPACE "/workspace"
#define ROOT "/root"
#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOATIME)
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int views_prepare(struct error *err)
{
    /* Entering a namespace makes its root ours, and with the overlay gone that is the initramfs. */
    auto_fd own = unshare(CLONE_NEWNS) < 0 ? -1 : open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (own < 0 || umount2("/", MNT_DETACH) < 0 || setns(own, CLONE_NEWNS) < 0 ||
        mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID | MS_NOEXEC, NULL) < 0)
        return fail_input(err, "leave the root: %m");
    return 0;
}

/* With xino, a lower layer's file has the same inode number in every view, and no other has it. */
static int open_overlay(const char *options, struct view *ret, struct error *err)
{
    if (mount("overlay", ROOT, "overlay", MS_RDONLY | INERT, PATH("%s,xino=on", options)) < 0 ||
        (ret->root.merged = open(ROOT, FOLDER)) < 0)
        return fail_input(err, "mount the root: %m");
    ret->data.merged = ret->data.upper = open(WORKSPACE "/data", FOLDER);
    return 0;
}

int view_open_image(struct view *ret, struct error *err)
{
    ret->root.upper = -1;
    return open_overlay("lowerdir=" SHIM ":" IMAGE, ret, err);
}

/* Each covers the mounts of the one before, which lives on in its descriptors. */
int view_open_drive(unsigned index, const char *overlay_options, bool with_shim, struct view *ret,
                    struct error *err)
{
    const char *device =
        PATH(AGENT_SLOT_DEVICE_FORMAT, AGENT_SLOT_LETTER(AGENT_WRITABLE_DRIVES + index));
    /* An upper layer must be writable. The host throws those writes away. */
    if (mount(device, WORKSPACE, "ext4", INERT, "noinit_itable,no_prefetch_block_bitmaps") < 0 ||
        (ret->root.upper = open(WORKSPACE "/upper", FOLDER)) < 0)
        return fail_input(err, "mount the workspace: %m");
    return open_overlay(PATH("lowerdir=%s" IMAGE ",upperdir=" WORKSPACE "/upper,workdir=" WORKSPACE
                             "/work,%s",
                             with_shim ? SHIM ":" : "", overlay_options),
                        ret, err);
}

void folder_close(struct folder *folder)
{
    fd_drop(&folder->merged);
    fd_drop(&folder->upper);
}

int folder_enter(struct folder parent, const char *name, struct folder *ret)
{
    ret->merged = openat(parent.merged, name, FOLDER | O_NOFOLLOW);
    if (ret->merged < 0 || parent.upper < 0)
        return MIN(ret->merged, 0);
    ret->upper = openat(parent.upper, name, FOLDER | O_NOFOLLOW);
    return ret->upper < 0 && errno != ENOENT ? -1 : 0;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort(struct strings *names)
{
    if (names->count > 0)
        qsort(names->items, names->count, sizeof *names->items, by_bytes);
}

int folder_list(struct folder folder, struct strings *into)
{
    struct dirent **entries;
    int count = scandirat(folder.merged, ".", &entries, NULL, NULL);
    if (count < 0)
        return -1;
    for (int i = 0; i < count; free(entries[i++]))
        if (!text_equal(entries[i]->d_name, ".") && !text_equal(entries[i]->d_name, ".."))
            strings_add(into, entries[i]->d_name);
    free(entries);
    sort(into);
    return 0;
}

int folder_read_xattrs(struct folder folder, const char *name, struct buf *into)
{
    static char space[MAX(XATTR_LIST_MAX, XATTR_SIZE_MAX)];
    /* These calls take no folder's descriptor, and a whole path may be too long. */
    ssize_t len = fchdir(folder.merged) < 0 ? -1 : llistxattr(name, space, sizeof space);
    if (len < 0)
        return errno == EOPNOTSUPP ? 0 : -1;
    auto_strings keys = {0};
    struct bytes list = bytes_of(space, (size_t)len);
    for (const char *key; bytes_take_text(&list, &key);)
        strings_add(&keys, key);
    sort(&keys);
    for (size_t i = 0; i < keys.count; i++) {
        if ((len = lgetxattr(name, keys.items[i], space, sizeof space)) < 0)
            return -1;
        tar_pair_add(into, keys.items[i], bytes_of(space, (size_t)len));
    }
    return 0;
}

bool folder_has_written(struct folder folder, const char *name)
{
    struct stat status;
    return folder.upper >= 0 &&
           (fstatat(folder.upper, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT);
}
