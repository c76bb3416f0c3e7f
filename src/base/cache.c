#include "base/cache.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

/* Marks an entry as used, and tells whether it exists. */
static bool touch(const char *entry)
{
    return utimensat(AT_FDCWD, entry, NULL, 0) == 0 || file_exists(entry);
}

static int publish(const char *draft, const char *entry, struct error *err)
{
    auto_fd dir = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || syncfs(dir) < 0 || rename(draft, entry) < 0)
        return fail_internal(err, "save %s: %m", entry);
    return 0;
}

int cache_ensure(const char *entry, cache_builder *build, const void *context, struct error *err)
{
    if (touch(entry))
        return 0;
    char copy[PATH_MAX];
    TEXT_COPY(copy, entry);
    const char *parent = dirname(copy);
    if (dir_create(parent, 0700) < 0)
        return fail_internal(err, "create %s: %m", parent);

    /* One lock and one draft serve all entries of a kind, so a killed build leaves no litter. */
    const char *lock_path = PATH("%s/.lock", parent);
    auto_fd lock = file_lock(lock_path, false);
    if (lock < 0 && errno == EWOULDBLOCK) {
        log_line("waiting for another build in %s", parent);
        lock = file_lock(lock_path, true);
    }
    if (lock < 0)
        return fail_internal(err, "lock %s: %m", lock_path);
    if (touch(entry))
        return 0;

    const char *draft = PATH("%s/.draft", parent);
    if (dir_remove(draft) < 0 || mkdir(draft, 0700) < 0)
        return fail_internal(err, "create %s: %m", draft);
    if (build(draft, context, err) < 0 || publish(draft, entry, err) < 0) {
        dir_remove(draft);
        return -1;
    }
    return 0;
}

static time_t last_use(const char *parent, const char *name)
{
    struct stat status;
    return stat(PATH("%s/%s", parent, name), &status) == 0 ? status.st_mtime : 0;
}

static int newest_first(const void *a, const void *b, void *parent)
{
    time_t used_a = last_use(parent, *(char *const *)a);
    time_t used_b = last_use(parent, *(char *const *)b);
    return (used_a < used_b) - (used_a > used_b);
}

void cache_trim(const char *parent, size_t keep)
{
    auto_strings names = {0};
    auto_fd lock = file_lock(PATH("%s/.lock", parent), false);
    if (lock < 0 || dir_list(parent, &names) < 0 || names.count <= keep)
        return;
    qsort_r(names.items, names.count, sizeof(char *), newest_first, (void *)parent);
    const char *draft = PATH("%s/.draft", parent);
    dir_remove(draft);
    for (size_t i = keep; i < names.count; i++)
        if (rename(PATH("%s/%s", parent, names.items[i]), draft) == 0)
            dir_remove(draft);
}
