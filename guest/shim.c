#include "shim.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define LINKS_MAX 40

static int mirror(const char *real)
{
    struct stat status = {.st_mode = S_IFDIR | 0755};
    const char *ours = PATH(SHIM "%s", real);
    if (lstat(PATH(IMAGE "%s", real), &status) == 0 && !S_ISDIR(status.st_mode))
        status = (struct stat){.st_mode = S_IFDIR | 0755};
    if (mkdir(ours, 0700) < 0)
        return errno == EEXIST ? 0 : -1;
    return chown(ours, status.st_uid, status.st_gid) < 0 ? -1 : chmod(ours, status.st_mode & 07777);
}

/* Calls `visit`, unless it is NULL, for each step of the path that is no link. */
static int resolve(const char *path, int (*visit)(const char *real), char real[PATH_MAX])
{
    char pending[PATH_MAX], target[PATH_MAX];
    TEXT_COPY(pending, path);
    *real = '\0';
    int links = 0;
    for (char *rest = pending, *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, "..") && *real)
            *strrchr(real, '/') = '\0';
        if (!*name || text_equal(name, ".") || text_equal(name, ".."))
            continue;
        ssize_t len = readlink(PATH(IMAGE "%s/%s", real, name), target, sizeof target - 1);
        if (len < 0 || ++links > LINKS_MAX) {
            text_copy(real, PATH_MAX, PATH("%s/%s", real, name));
            if (visit && visit(real) < 0)
                return -1;
            continue;
        }
        TEXT_COPY(pending, PATH("%.*s/%s", (int)len, target, rest ? rest : ""));
        rest = pending;
        if (*pending == '/')
            *real = '\0';
    }
    return 0;
}

int shim_folder(const char *path, char ret_real[PATH_MAX])
{
    return resolve(path, mirror, ret_real);
}

int shim_create(const char *folder, const char *name)
{
    char real[PATH_MAX];
    if (shim_folder(folder, real) < 0)
        return -1;
    return open(PATH(SHIM "%s/%s", real, name), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
}

int shim_read_image(const char *path, size_t max, struct buf *into)
{
    char real[PATH_MAX];
    struct stat status;
    resolve(path, NULL, real);
    const char *file = PATH(IMAGE "%s", real);
    return lstat(file, &status) < 0 || !S_ISREG(status.st_mode) ? -1 : file_read(file, max, into);
}
