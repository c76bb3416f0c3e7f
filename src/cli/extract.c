#include "cli/extract.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/crypto.h"
#include "base/io.h"
#include "base/text.h"

#define CHUNK (256 * KIB)

#define fail_write(err, name) fail_input(err, "write %.300s: %m", name)

struct extraction {
    struct tar_reader *reader;
    struct progress *progress;
    struct tar_entry entry;
    int root_fd;
};

/* One name in an open folder. */
struct place {
    int dir_fd;
    char name[NAME_MAX + 1];
};

static void place_close(struct place *place)
{
    fd_drop(&place->dir_fd);
}

#define auto_place CLEANUP(place_close) struct place

/* Creates the folder if `mode` is not 0. A new one stays open to us, since more may go into it. */
static int enter(int dir_fd, const char *name, mode_t mode, struct error *err)
{
    if (mode && mkdirat(dir_fd, name, (mode & 0777) | S_IRWXU) < 0 && errno != EEXIST)
        return fail_write(err, name);
    int fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return fail_input(err, "%s is a file or a link here, where the sandbox has a folder", name);
    return fd < 0 ? fail_write(err, name) : fd;
}

/* Goes down a name at a time, so that the kernel never sees a path. */
static int find_place(int root_fd, const char *path, bool creates, struct place *ret,
                      struct error *err)
{
    ret->dir_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    TEXT_COPY(ret->name, ".");
    auto_free char *copy = must(strdup(path));
    for (char *rest = copy; rest;) {
        const char *part = strsep(&rest, "/");
        if (*path == '/' || text_equal(part, ".."))
            return fail_input(err, "the sandbox offered %.300s, which is outside the target", path);
        if (!*part || text_equal(part, "."))
            continue;
        int inner = enter(ret->dir_fd, ret->name, creates ? 0777 : 0, err);
        place_close(ret);
        ret->dir_fd = inner;
        if (inner < 0)
            return -1;
        if (!TEXT_COPY(ret->name, part))
            return fail_input(err, "the sandbox offered too long a name: %.300s", path);
    }
    return 0;
}

static int write_file(struct extraction *it, int dir_fd, const char *draft, const char *label,
                      struct error *err)
{
    auto_fd fd =
        openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, it->entry.mode & 0777);
    if (fd < 0)
        return fail_write(err, label);
    auto_free char *chunk = must(malloc(CHUNK));
    ssize_t n;
    while ((n = tar_read(it->reader, chunk, CHUNK, err)) > 0) {
        if (io_write_all(fd, bytes_of(chunk, (size_t)n), NO_DEADLINE) < 0)
            return fail_write(err, label);
        progress_add(it->progress, n);
    }
    if (n < 0)
        return -1;
    if (it->entry.mtime > 0)
        futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {it->entry.mtime, 0}});
    return close(fd_take(&fd)) < 0 ? fail_write(err, label) : 0;
}

static int create_draft(struct extraction *it, int dir_fd, const char *draft, const char *label,
                        struct error *err)
{
    if (it->entry.type == TAR_FILE)
        return write_file(it, dir_fd, draft, label, err);
    if (it->entry.type == TAR_SYMLINK)
        return symlinkat(it->entry.link, dir_fd, draft) < 0 ? fail_write(err, label) : 0;
    auto_place twin = {.dir_fd = -1};
    if (find_place(it->root_fd, it->entry.link, false, &twin, err) < 0)
        return -1;
    return linkat(twin.dir_fd, twin.name, dir_fd, draft, 0) < 0 ? fail_write(err, label) : 0;
}

/* Beside its place and then renamed, so that a failure leaves the old file whole. */
static int replace(struct extraction *it, int dir_fd, const char *name, const char *label,
                   struct error *err)
{
    char draft[ID_SIZE];
    id_generate(".sandlot-", draft);
    int result = create_draft(it, dir_fd, draft, label, err);
    if (result == 0 && renameat(dir_fd, draft, dir_fd, name) < 0)
        result = fail_write(err, label);
    /* Renaming a hard link onto its twin leaves both. */
    if (result < 0 || it->entry.type == TAR_HARD_LINK)
        unlinkat(dir_fd, draft, 0);
    it->progress->files++;
    return result;
}

static int extract_entry(struct extraction *it, struct error *err)
{
    const struct tar_entry *entry = &it->entry;
    if (entry->type == TAR_OTHER)
        return fail_input(err, "%.300s is not a file, a folder or a link", entry->name);
    auto_place place = {.dir_fd = -1};
    if (find_place(it->root_fd, entry->name, true, &place, err) < 0)
        return -1;
    if (entry->type != TAR_DIRECTORY)
        return replace(it, place.dir_fd, place.name, entry->name, err);
    auto_fd folder = enter(place.dir_fd, place.name, entry->mode | S_IRWXU, err);
    return folder < 0 ? -1 : 0;
}

int extract_archive(struct tar_reader *reader, int parent_fd, const char *name,
                    struct progress *progress, struct error *err)
{
    struct extraction it = {.reader = reader, .progress = progress, .root_fd = -1};
    int found = tar_next(reader, &it.entry, err);
    if (found < 0)
        return -1;
    if (!found || !text_equal(it.entry.name, ".") ||
        (it.entry.type != TAR_FILE && it.entry.type != TAR_DIRECTORY))
        return fail_input(err, "the sandbox offered neither a file nor a folder");
    if (it.entry.type == TAR_FILE) {
        progress->total_bytes = it.entry.size;
        if (replace(&it, parent_fd, name, name, err) < 0)
            return -1;
        found = tar_next(reader, &it.entry, err);
        return found > 0 ? fail_input(err, "the sandbox offered more than the one file") : found;
    }
    auto_fd root_fd = enter(parent_fd, name, it.entry.mode | S_IRWXU, err);
    if (root_fd < 0)
        return -1;
    it.root_fd = root_fd;
    while ((found = tar_next(reader, &it.entry, err)) > 0)
        if (extract_entry(&it, err) < 0)
            return -1;
    return found;
}
