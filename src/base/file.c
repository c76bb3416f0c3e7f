#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/text.h"

const char *path_format(char *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (vsnprintf(out, PATH_MAX, format, args) >= PATH_MAX)
        out[0] = '\0';
    va_end(args);
    return out;
}

int file_read(const char *path, size_t max, struct buf *into)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    size_t start = into->len;
    ssize_t n;
    while ((n = io_read_some(fd, into, 16 * KIB, NO_DEADLINE)) > 0) {
        if (into->len - start > max) {
            errno = EFBIG;
            return -1;
        }
    }
    return (int)n;
}

int file_read_number(const char *path, const char *key, int64_t *ret)
{
    auto_buf content = {0};
    if (file_read(path, MIB, &content) < 0)
        return -1;
    char *rest = content.data;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *digits = text_after(line, key);
        char *end;
        long long value = digits ? strtoll(digits, &end, 10) : 0;
        if (digits && end != digits) {
            *ret = value;
            return 0;
        }
    }
    errno = ENODATA;
    return -1;
}

int file_set(const char *path, const char *text)
{
    auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : io_write_all(fd, bytes_of_text(text), NO_DEADLINE);
}

int file_replace(const char *path, struct bytes content, mode_t mode)
{
    char draft[PATH_MAX];
    path_format(draft, "%s.XXXXXX", path);
    auto_fd fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (fchmod(fd, mode) < 0 || io_write_at(fd, content, 0) < 0 || fsync(fd) < 0 ||
        rename(draft, path) < 0) {
        int cause = errno;
        unlink(draft);
        errno = cause;
        return -1;
    }
    return file_sync_parent(path);
}

int file_copy(int from_fd, int to_fd)
{
    off_t at = 0;
    while ((at = lseek(from_fd, at, SEEK_DATA)) >= 0) {
        off_t end = lseek(from_fd, at, SEEK_HOLE);
        if (end < 0 || lseek(to_fd, at, SEEK_SET) < 0)
            return -1;
        while (at < end)
            if (sendfile(to_fd, from_fd, &at, (size_t)(end - at)) <= 0)
                return -1;
    }
    return errno == ENXIO ? ftruncate(to_fd, lseek(from_fd, 0, SEEK_END)) : -1;
}

int file_sync(const char *path)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -1 : fsync(fd);
}

int file_sync_parent(const char *path)
{
    char copy[PATH_MAX];
    TEXT_COPY(copy, path);
    return file_sync(dirname(copy));
}

int file_lock(const char *path, bool wait)
{
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | (wait ? 0 : LOCK_NB)) < 0)
        return -1;
    return fd_take(&fd);
}

int file_lock_by(int fd, int64_t deadline)
{
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || monotonic_ms() >= deadline)
            return -1;
        sleep_ms(1);
    }
    return 0;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

int dir_create(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    char copy[PATH_MAX];
    if (errno != ENOENT || !TEXT_COPY(copy, path))
        return -1;
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

int dir_list(const char *path, struct strings *into)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return -1;
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            strings_add(into, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int dir_remove(const char *path)
{
    int result = nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return result < 0 && errno != ENOENT ? -1 : 0;
}

int dir_space(const char *path, struct disk_space *ret)
{
    struct statvfs status;
    if (statvfs(path, &status) < 0)
        return -1;
    ret->total = (int64_t)(status.f_blocks * status.f_frsize);
    ret->available = (int64_t)(status.f_bavail * status.f_frsize);
    return 0;
}
