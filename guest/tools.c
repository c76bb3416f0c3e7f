#include "tools.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "wire/tar.h"
#include "wire/tools.h"

/* Fails with 404 if errno says that something is missing, and with 400 otherwise. */
static int fail_path(struct error *err, const char *action, const char *path)
{
    bool missing = errno == ENOENT || errno == ENOTDIR;
    return fail(err, missing ? 404 : 400, "", "%s %.300s: %m", action, path);
}

static int send_file(const char *path, bool from_proc_too, struct error *err)
{
    /* Opening a FIFO would wait for a writer. */
    auto_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_path(err, "read", path);
    if (!S_ISREG(status.st_mode))
        return fail_input(err, "read %.300s: %s", path,
                          S_ISDIR(status.st_mode) ? "Is a directory" : "Not a regular file");
    struct statfs file_system;
    if (!from_proc_too && (fstatfs(fd, &file_system) < 0 || file_system.f_type == PROC_SUPER_MAGIC))
        return fail_input(err, "read %.300s: A read-only token cannot read /proc", path);
    ssize_t n;
    while ((n = sendfile(STDOUT_FILENO, fd, NULL, GIB)) > 0)
        continue;
    /* Much of /proc can only be read. */
    auto_buf chunk = {0};
    if (n < 0 && errno == EINVAL)
        while ((n = io_read_some(fd, &chunk, 64 * KIB, 0)) > 0 &&
               io_write_all(STDOUT_FILENO, buf_bytes(&chunk), NO_DEADLINE) == 0)
            buf_clear(&chunk);
    return n == 0 ? 0 : fail_path(err, "read", path);
}

static int read_file(const char *path, struct error *err)
{
    return send_file(path, true, err);
}

static int peek(const char *path, struct error *err)
{
    return send_file(path, false, err);
}

static int write_stdout(void *unused, struct bytes data, struct error *err)
{
    return io_write_all(STDOUT_FILENO, data, NO_DEADLINE) < 0 ? fail_input(err, "write: %m") : 0;
}

int tool_flush(struct buf *out, size_t least, struct error *err)
{
    if (out->len < least)
        return 0;
    int result = write_stdout(NULL, buf_bytes(out), err);
    buf_clear(out);
    return result;
}

static const struct tar_writer to_stdout = {write_stdout, NULL};

/* `folder` is relative to the working directory; it is "" or ends in a slash, and is restored. */
static int pack_content(struct buf *folder, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder->len ? folder->data : ".", &entries, NULL, alphasort), result = 0;
    if (count < 0)
        return fail_path(err, "list", folder->len ? folder->data : ".");
    size_t len = folder->len;
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        if (result < 0 || text_equal(name, ".") || text_equal(name, ".."))
            continue;
        buf_add_text(folder, name);
        result = tar_write_path(&to_stdout, AT_FDCWD, folder->data, folder->data, err);
        buf_add_text(folder, "/");
        if (result == TAR_DIRECTORY)
            result = pack_content(folder, err);
        folder->data[folder->len = len] = '\0';
    }
    free(entries);
    return MIN(result, 0);
}

static struct error unreadable;

static int check_readable(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    if (type == FTW_DNR || type == FTW_NS)
        errno = EACCES;
    else if (!S_ISREG(status->st_mode) || access(path, R_OK) == 0)
        return 0;
    fail_path(&unreadable, "read", path);
    return 1;
}

static int pack(const char *path, struct error *err)
{
    auto_free char *real = realpath(path, NULL);
    if (!real)
        return fail_path(err, "read", path);
    /* Once the stream has begun, a failure can only cut it, and not say why. */
    if (nftw(real, check_readable, 64, FTW_PHYS) > 0) {
        *err = unreadable;
        return -1;
    }
    int type = tar_write_path(&to_stdout, AT_FDCWD, real, ".", err);
    if (type == TAR_OTHER)
        return fail_input(err, "read %.300s: Not a regular file or a directory", path);
    if (type == TAR_DIRECTORY && chdir(real) < 0)
        return fail_path(err, "enter", path);
    auto_buf folder = {0};
    if (type < 0 || (type == TAR_DIRECTORY && pack_content(&folder, err) < 0))
        return -1;
    auto_buf end = {0};
    tar_add_end(&end);
    return write_stdout(NULL, buf_bytes(&end), err);
}

static void add_entry(int dir, const char *name, struct buf *out)
{
    /* One that may not be examined is still listed, with no type. */
    struct stat status = {0};
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return;
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(status.st_mode) ? readlinkat(dir, name, target, sizeof target - 1) : 0;
    target[MAX(len, 0)] = '\0';
    int64_t seconds = MIN(MAX(status.st_mtim.tv_sec, 0), INT64_C(1) << 40);
    buf_add_uint(out, 4, status.st_mode);
    buf_add_uint(out, 4, status.st_uid);
    buf_add_uint(out, 4, status.st_gid);
    buf_add_uint(out, 8, (uint64_t)status.st_size);
    buf_add_uint(out, 8, (uint64_t)(seconds * 1000 + status.st_mtim.tv_nsec / 1000000));
    buf_add_terminated(out, name);
    buf_add_terminated(out, target);
}

static int list_folder(const char *path, struct error *err)
{
    auto_fd dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct dirent **entries;
    int count = dir < 0 ? -1 : scandirat(dir, ".", &entries, NULL, alphasort), result = 0;
    if (count < 0)
        return fail_path(err, "list", path);
    auto_buf out = {0};
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        if (result < 0 || text_equal(name, ".") || text_equal(name, ".."))
            continue;
        add_entry(dir, name, &out);
        result = tool_flush(&out, 64 * KIB, err);
    }
    free(entries);
    return result < 0 ? -1 : tool_flush(&out, 0, err);
}

static int make_directory(const char *path, struct error *err)
{
    return mkdir(path, 0755) < 0 ? fail_path(err, "mkdir", path) : 0;
}

static int make_directories(const char *path, struct error *err)
{
    struct stat status;
    if (dir_create(path, 0755) < 0 || stat(path, &status) < 0)
        return fail_input(err, "mkdir %.300s: %m", path);
    return S_ISDIR(status.st_mode) ? 0 : fail_input(err, "mkdir %.300s: File exists", path);
}

static int unpack(const char *path, struct error *err)
{
    if (make_directories(path, err) < 0)
        return -1;
    return chdir(path) < 0 ? fail_path(err, "enter", path) : tool_unpack(err);
}

static int run_tool(const char *name, char **args, struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(const char *path, struct error *err);
    } tools[] = {
        {"unpack", unpack},    {"read", read_file},       {"peek", peek},
        {"pack", pack},        {"mkdir", make_directory}, {"mkdirs", make_directories},
        {"list", list_folder},
    };
    for (size_t i = 0; i < ARRAY_LEN(tools); i++)
        if (text_equal(name, tools[i].name))
            return tools[i].run(args[0], err);
    if (text_equal(name, "diff") && args[1])
        return tool_diff(args, err);
    return text_equal(name, "dump") ? tool_dump(args, err) : -1;
}

int tools_main(char **argv)
{
    struct error err = {.message = TOOL_UNKNOWN};
    if (argv[0] && argv[1] && run_tool(argv[0], argv + 1, &err) == 0)
        return TOOL_DONE;
    fputs(err.message, stderr);
    return err.status == 404 ? TOOL_NOT_FOUND : TOOL_FAILED;
}
