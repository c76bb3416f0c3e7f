/*
 * Files are written beside their places, and renamed only once the whole upload is known to be
 * good. So a full disk, a damaged archive or a lost client leaves every old file whole.
 */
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
#include "wire/tools.h"

#define LINK_HOPS_MAX 40

/* Never 404: a missing folder is no reason for a write to answer "not found". */
#define fail_write(err, path) fail_input(err, "write %.300s: %m", path)

struct pending {
    struct strings drafts, places;
    struct strings sources; /* of hard links, which are made last; "" for the others */
};

static volatile sig_atomic_t terminated;

static void on_termination(int signal)
{
    terminated = 1;
}

static ssize_t read_stdin(void *unused, void *into, size_t len, struct error *err)
{
    ssize_t n = terminated ? -1 : read(STDIN_FILENO, into, len);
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
        return 0;
    auto_fd fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? fail_write(err, entry->name) : write_content(reader, entry, fd, err);
}

static int stage(struct tar_reader *reader, const struct tar_entry *entry, struct pending *pending,
                 struct error *err)
{
    char path[PATH_MAX], scratch[PATH_MAX];
    TEXT_COPY(path, entry->name);
    if (entry->type == TAR_FILE)
        follow_links(path);
    struct stat status;
    errno = 0;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return fail_input(err, "write %.300s: Is a directory", entry->name);
    const char *folder = folder_of(path, scratch);
    if (entry->type == TAR_FILE && access(path, F_OK) < 0 && errno == ELOOP)
        return fail_write(err, entry->name);
    if (errno == ENAMETOOLONG || dir_create(folder, 0755) < 0)
        return fail_write(err, entry->name);

    const char *draft = PATH("%s/.sandlot-%d-%zu", folder, getpid(), pending->drafts.count);
    unlink(draft);
    strings_add(&pending->drafts, draft);
    strings_add(&pending->places, path);
    strings_add(&pending->sources, entry->type == TAR_HARD_LINK ? entry->link : "");
    return create_draft(reader, entry, draft, err);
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

static int stage_all(struct pending *pending, struct error *err)
{
    struct tar_reader reader = {.read = read_stdin};
    struct tar_entry entry;
    int found;
    while ((found = tar_next(&reader, &entry, err)) > 0) {
        if (entry.type == TAR_OTHER)
            return fail_input(err, "%.300s is not a file, a folder or a link", entry.name);
        if ((entry.type == TAR_DIRECTORY ? place_directory(&entry, err)
                                         : stage(&reader, &entry, pending, err)) < 0)
            return -1;
    }
    return found;
}

static int await_approval(struct error *err)
{
    const size_t len = strlen(TOOL_UPLOAD_IS_GOOD);
    auto_buf tail = {0};
    ssize_t n;
    while ((n = read_stdin(NULL, buf_reserve(&tail, 16 * KIB), 16 * KIB, err)) > 0) {
        buf_grew(&tail, (size_t)n);
        buf_consume(&tail, tail.len - MIN(tail.len, len));
    }
    return n == 0 && text_equal(tail.data, TOOL_UPLOAD_IS_GOOD)
               ? 0
               : fail_input(err, "the upload broke off");
}

static int commit(const struct pending *pending, struct error *err)
{
    for (size_t i = 0; i < pending->drafts.count; i++) {
        const char *draft = pending->drafts.items[i], *source = pending->sources.items[i];
        if ((*source && link(source, draft) < 0) || rename(draft, pending->places.items[i]) < 0)
            return fail_write(err, pending->places.items[i]);
        /* Renaming a hard link onto its twin leaves both. */
        if (*source)
            unlink(draft);
    }
    return 0;
}

int tool_unpack(struct error *err)
{
    /* A stop must not leave drafts in the snapshot. */
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_termination}, NULL);
    struct pending pending = {0};
    int result =
        stage_all(&pending, err) < 0 || await_approval(err) < 0 ? -1 : commit(&pending, err);
    for (size_t i = 0; result < 0 && i < pending.drafts.count; i++)
        unlink(pending.drafts.items[i]);
    strings_free(&pending.drafts);
    strings_free(&pending.places);
    strings_free(&pending.sources);
    if (result < 0 && terminated)
        _exit(128 + SIGTERM);
    return result;
}
