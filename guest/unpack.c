/* A file is written beside its place and then renamed, so a failure leaves the old one whole. */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "tools.h"
#include "wire/tar.h"

#define LINK_HOPS_MAX 40

/* Not fail_path: a missing folder is no reason for a write to answer "not found". */
#define fail_write(err, path) fail_input(err, "write %.300s: %m", path)

static char draft_path[PATH_MAX];

/* A stop must not leave half a file in the snapshot. */
static void on_termination(int signal)
{
    unlink(draft_path);
    _exit(128 + signal);
}

static ssize_t read_stdin(void *unused, void *into, size_t len, struct error *err)
{
    ssize_t n = read(STDIN_FILENO, into, len);
    return n < 0 ? fail_input(err, "read the archive: %m") : n;
}

static const char *folder_of(const char *path, char out[PATH_MAX])
{
    text_copy(out, PATH_MAX, path);
    return dirname(out);
}

/* Writing to a link writes to what it names, even if that does not exist yet. */
static void follow_links(char path[PATH_MAX])
{
    char target[PATH_MAX], scratch[PATH_MAX];
    ssize_t len;
    for (int hops = 0; hops < LINK_HOPS_MAX && (len = readlink(path, target, PATH_MAX - 1)) > 0;
         hops++) {
        target[len] = '\0';
        path_format(path, "%s/%s", *target == '/' ? "" : folder_of(path, scratch), target);
    }
}

static int write_content(struct tar_reader *reader, const struct tar_entry *entry, int fd,
                         struct error *err)
{
    static char chunk[256 * KIB];
    ssize_t n;
    while ((n = tar_read(reader, chunk, sizeof chunk, err)) > 0)
        if (io_write_all(fd, bytes_of(chunk, (size_t)n), NO_DEADLINE) < 0)
            return fail_write(err, entry->name);
    if (n < 0)
        return -1;
    /* Clients that have no time to give send 0. */
    const struct timespec times[] = {{0, UTIME_OMIT}, {entry->mtime, 0}};
    if (fchmod(fd, entry->mode) < 0 || (entry->mtime > 0 && futimens(fd, times) < 0))
        return fail_write(err, entry->name);
    return 0;
}

static int create_draft(struct tar_reader *reader, const struct tar_entry *entry, const char *draft,
                        struct error *err)
{
    if (entry->type == TAR_SYMLINK)
        return symlink(entry->link, draft) < 0 ? fail_write(err, entry->name) : 0;
    if (entry->type == TAR_HARD_LINK)
        return link(entry->link, draft) < 0 ? fail_write(err, entry->name) : 0;
    auto_fd fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? fail_write(err, entry->name) : write_content(reader, entry, fd, err);
}

static int place(struct tar_reader *reader, const struct tar_entry *entry, struct error *err)
{
    char path[PATH_MAX], scratch[PATH_MAX];
    TEXT_COPY(path, entry->name);
    if (entry->type == TAR_FILE)
        follow_links(path);
    const char *folder = folder_of(path, scratch);
    if (dir_create(folder, 0755) < 0)
        return fail_write(err, entry->name);

    const char *draft = path_format(draft_path, "%s/.sandlot-%d", folder, getpid());
    unlink(draft);
    int result = create_draft(reader, entry, draft, err);
    if (result == 0 && rename(draft, path) < 0)
        result = fail_write(err, entry->name);
    /* Renaming a hard link onto its twin leaves both. */
    if (result < 0 || entry->type == TAR_HARD_LINK)
        unlink(draft);
    return result;
}

/* One that exists keeps its mode. A new one stays open to us, since more may go into it. */
static int place_directory(const struct tar_entry *entry, struct error *err)
{
    struct stat status;
    if (stat(entry->name, &status) == 0) {
        errno = EEXIST;
        return S_ISDIR(status.st_mode) ? 0 : fail_write(err, entry->name);
    }
    if (dir_create(entry->name, 0755) < 0 || chmod(entry->name, entry->mode | S_IRWXU) < 0)
        return fail_write(err, entry->name);
    return 0;
}

int tool_unpack(struct error *err)
{
    signal(SIGTERM, on_termination);
    struct tar_reader reader = {.read = read_stdin};
    struct tar_entry entry;
    int found;
    while ((found = tar_next(&reader, &entry, err)) > 0) {
        if (entry.type == TAR_OTHER)
            return fail_input(err, "%.300s is not a file, a folder or a link", entry.name);
        if ((entry.type == TAR_DIRECTORY ? place_directory(&entry, err)
                                         : place(&reader, &entry, err)) < 0)
            return -1;
    }
    return found;
}
