#include "disk/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/process.h"
#include "disk/qcow2.h"

#define SEAL_WAIT_MS 30000
/* On ext4 a file ends just short of 16 TiB. */
#define RAW_FILE_MAX (QCOW2_SIZE_MAX - MIB)

/* mke2fs would take the folders' owner from the host, so debugfs makes them. */
static int format(const char *raw, int64_t size, const char *const *requests, struct error *err)
{
    /* Spelled out, so that the result does not depend on the host's mke2fs.conf. */
    static const char features[] =
        "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,sparse_super,"
        "sparse_super2,large_file,huge_file,dir_nlink,extra_isize,uninit_bg";
    static const char extended[] =
        "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,root_owner=0:0";
    const char *journal = size >= 4 * GIB ? "size=64" : "size=4";
    const char *mke2fs[] = {"mke2fs", "-qF", "-text4", "-b4096", "-I256", "-i16384", "-m0", "-O",
                            features, "-E",  extended, "-J",     journal, raw,       NULL};
    auto_buf output = {0};
    if (process_run(mke2fs, &output, err) < 0)
        return -1;
    for (; *requests; requests++)
        if (process_run((const char *[]){"debugfs", "-wR", *requests, raw, NULL}, &output, err) < 0)
            return -1;
    return 0;
}

static int format_layer(const char *path, int64_t size, const char *const *requests,
                        struct error *err)
{
    const char *raw = PATH("%s.raw", path);
    auto_fd raw_fd = open(raw, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (raw_fd < 0 || ftruncate(raw_fd, MIN(size, RAW_FILE_MAX)) < 0)
        return fail_internal(err, "create %s: %m", raw);
    if (format(raw, size, requests, err) < 0)
        return -1;
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0 || qcow2_write(fd, size, raw_fd) < 0 || unlink(raw) < 0)
        return fail_internal(err, "write %s: %m", path);
    return fd_take(&fd);
}

int workspace_format(const char *path, int64_t size, struct error *err)
{
    return format_layer(path, size, (const char *[]){"mkdir upper", "mkdir work", NULL}, err);
}

int drive_format(const char *path, int64_t size, struct error *err)
{
    return format_layer(path, size, (const char *[]){"rmdir lost+found", NULL}, err);
}

int layer_create(const char *path, const char *blank, int64_t size, struct error *err)
{
    auto_fd source = blank ? open(blank, O_RDONLY | O_CLOEXEC) : -1;
    if (blank && source < 0)
        return fail_internal(err, "open %s: %m", blank);
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
        (blank ? file_copy(source, fd) : qcow2_write(fd, size, -1)) < 0 || fsync(fd) < 0 ||
        file_sync_parent(path) < 0)
        return fail_internal(err, "create %s: %m", path);
    return fd_take(&fd);
}

int layer_create_unsynced(const char *path, int64_t size, struct error *err)
{
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || qcow2_write(fd, size, -1) < 0)
        return fail_internal(err, "create %s: %m", path);
    return fd_take(&fd);
}

int layer_await_readers_only(const char *path, int64_t patience_ms, struct error *err)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 || file_lock_by(fd, deadline_in(patience_ms)) < 0)
        return fail_internal(err, "the VMM has not let go of %s: %m", path);
    return 0;
}

int layer_seal(const char *path, int64_t *ret_bytes, struct error *err)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT)
        return fail_missing(err, "%s is missing", path);
    struct stat status;
    if (fd < 0 || file_lock_by(fd, deadline_in(SEAL_WAIT_MS)) < 0 || fchmod(fd, 0400) < 0 ||
        fsync(fd) < 0 || fstat(fd, &status) < 0)
        return fail_internal(err, "seal %s: %m", path);
    *ret_bytes = status.st_blocks * 512;
    return 0;
}
