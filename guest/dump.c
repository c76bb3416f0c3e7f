/* Writes a workspace over its image, without the shim between them, as one tar stream. */
#include <fcntl.h>
#include <search.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/text.h"
#include "dump_trust.h"
#include "tools.h"
#include "view.h"
#include "wire/tar.h"

#define CHUNK (128 * KIB)

struct dump {
    struct buf path; /* of the current entry, with no leading slash */
    struct tar_entry entry;
    struct buf out;
    void *inodes; /* a tree of those with several names */
};

struct inode {
    ino_t number;
    /* A copy in the upper layer keeps its origin's number, but has left the other names behind. */
    bool is_written;
    char first_path[];
};

static int by_identity(const void *one, const void *other)
{
    const struct inode *a = one, *b = other;
    return a->number != b->number ? (a->number < b->number ? -1 : 1)
                                  : a->is_written - b->is_written;
}

/* Returns the path under which it was written before, or NULL. */
static const char *find_twin(struct dump *dump, ino_t number, bool is_written)
{
    struct inode *inode = must(malloc(sizeof *inode + dump->path.len + 1));
    *inode = (struct inode){number, is_written};
    memcpy(inode->first_path, dump->path.data, dump->path.len + 1);
    const struct inode *known = *(struct inode **)must(tsearch(inode, &dump->inodes, by_identity));
    if (known == inode)
        return NULL;
    free(inode);
    return known->first_path;
}

static enum tar_type type_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return TAR_FILE;
    case S_IFDIR:
        return TAR_DIRECTORY;
    case S_IFLNK:
        return TAR_SYMLINK;
    case S_IFCHR:
        return TAR_CHARACTER_DEVICE;
    case S_IFBLK:
        return TAR_BLOCK_DEVICE;
    case S_IFIFO:
        return TAR_FIFO;
    default:
        return TAR_OTHER;
    }
}

static int fail_entry(const struct dump *dump, struct error *err)
{
    return fail_input(err, "read /%.300s: %m", buf_text(&dump->path));
}

static int read_exactly(int fd, int64_t size, struct buf *into)
{
    for (ssize_t n; size > 0; size -= n) {
        errno = EIO;
        if ((n = io_read_some(fd, into, (size_t)size, NO_DEADLINE)) <= 0)
            return -1;
    }
    return 0;
}

/* A small file is gathered with others, and a large one goes out without being copied. */
static int add_content(struct dump *dump, int fd, int64_t size, struct error *err)
{
    if (size <= CHUNK)
        return read_exactly(fd, size, &dump->out) < 0 ? fail_entry(dump, err) : 0;
    if (tool_flush(&dump->out, 0, err) < 0)
        return -1;
    for (ssize_t n; size > 0; size -= n) {
        errno = EIO;
        if ((n = sendfile(STDOUT_FILENO, fd, NULL, (size_t)MIN(size, GIB))) <= 0)
            return fail_entry(dump, err);
    }
    return 0;
}

static int add_file(struct dump *dump, struct folder in, const char *name, struct error *err)
{
    struct tar_entry *entry = &dump->entry;
    auto_fd fd = openat(in.merged, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_entry(dump, err);
    if (may_hold_trust(entry->name) && entry->size <= TRUST_FILE_MAX &&
        folder_has_written(in, name)) {
        auto_buf content = {0};
        if (read_exactly(fd, entry->size, &content) < 0)
            return fail_entry(dump, err);
        remove_authorities(&content);
        entry->size = (int64_t)content.len;
        tar_add_header(&dump->out, entry);
        buf_add(&dump->out, content.data, content.len);
    } else {
        tar_add_header(&dump->out, entry);
        if (add_content(dump, fd, entry->size, err) < 0)
            return -1;
    }
    tar_add_padding(&dump->out, entry->size);
    return 0;
}

static int read_xattrs(struct dump *dump, struct folder in, const char *name, struct buf *into,
                       struct error *err)
{
    if (folder_read_xattrs(in, name, into) < 0)
        return fail_entry(dump, err);
    struct bytes list = buf_bytes(into), value;
    for (const char *key; tar_pair_take(&list, &key, &value);)
        if (strchr(key, '='))
            return fail_input(err,
                              "/%.300s has an xattr with \"=\" in its name, which an image "
                              "cannot hold",
                              buf_text(&dump->path));
    return 0;
}

/* Returns its type. What is left out, as a socket is, counts as TAR_OTHER. */
static int add_entry(struct dump *dump, struct folder in, const char *name, struct error *err)
{
    struct stat status;
    /* A folder that merges with nothing lists its whiteouts. */
    if (fstatat(in.merged, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? TAR_OTHER : fail_entry(dump, err);
    struct tar_entry *entry = &dump->entry;
    *entry = (struct tar_entry){.type = type_of(status.st_mode),
                                .mode = status.st_mode & 07777,
                                .mtime = status.st_mtime,
                                .uid = status.st_uid,
                                .gid = status.st_gid,
                                .device_major = major(status.st_rdev),
                                .device_minor = minor(status.st_rdev)};
    if (!TEXT_COPY(entry->name, dump->path.len ? dump->path.data : "."))
        return fail_input(err, "the path /%.300s... is too long for an image", dump->path.data);
    if (entry->type == TAR_SYMLINK &&
        readlinkat(in.merged, name, entry->link, sizeof entry->link - 1) < 0)
        return fail_entry(dump, err);
    if (entry->type == TAR_OTHER ||
        (is_identity_file(entry->name, entry->link) && folder_has_written(in, name)))
        return TAR_OTHER;

    const char *twin = entry->type != TAR_DIRECTORY && status.st_nlink > 1
                           ? find_twin(dump, status.st_ino, folder_has_written(in, name))
                           : NULL;
    if (twin) {
        entry->type = TAR_HARD_LINK;
        TEXT_COPY(entry->link, twin);
    }
    auto_buf xattrs = {0};
    if (read_xattrs(dump, in, name, &xattrs, err) < 0)
        return -1;
    entry->xattrs = buf_bytes(&xattrs);
    entry->size = entry->type == TAR_FILE ? status.st_size : 0;
    if (entry->type != TAR_FILE)
        tar_add_header(&dump->out, entry);
    else if (add_file(dump, in, name, err) < 0)
        return -1;
    return tool_flush(&dump->out, CHUNK, err) < 0 ? -1 : (int)entry->type;
}

static int add_tree(struct dump *dump, struct folder in, const char *name, struct error *err)
{
    int type = add_entry(dump, in, name, err);
    if (type != TAR_DIRECTORY)
        return MIN(type, 0);
    CLEANUP(folder_close) struct folder inside = NO_FOLDER;
    auto_strings names = {0};
    if (folder_enter(in, name, &inside) < 0 || folder_list(inside, &names) < 0)
        return fail_entry(dump, err);
    size_t len = dump->path.len;
    for (size_t i = 0; i < names.count; i++) {
        buf_add_text(&dump->path, len ? "/" : "");
        buf_add_text(&dump->path, names.items[i]);
        if (add_tree(dump, inside, names.items[i], err) < 0)
            return -1;
        dump->path.data[dump->path.len = len] = '\0';
    }
    return 0;
}

static void dump_free(struct dump *dump)
{
    buf_free(&dump->path);
    buf_free(&dump->out);
    tdestroy(dump->inodes, free);
}

int tool_dump(char **args, struct error *err)
{
    struct view view;
    CLEANUP(dump_free) struct dump dump = {0};
    if (views_prepare(err) < 0 || view_open_drive(0, args[0], false, &view, err) < 0 ||
        add_tree(&dump, view.root, ".", err) < 0)
        return -1;
    tar_add_end(&dump.out);
    return tool_flush(&dump.out, 0, err);
}
