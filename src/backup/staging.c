#include "backup/staging.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backup/format.h"
#include "base/text.h"

#define UNFINISHED(home) PATH("%s/restore.partial", (home)->state)
#define COMMITTED(home) PATH("%s/restore.whole", (home)->state)

/* Even as a link that leads nowhere. */
static bool has(const char *folder, const char *name)
{
    struct stat status;
    return lstat(PATH("%s/%s", folder, name), &status) == 0;
}

/* An empty folder of the same name is replaced. */
static int move_in(const struct home *home, struct error *err)
{
    const char *folder = COMMITTED(home);
    auto_strings names = {0};
    if (dir_list(folder, &names) < 0)
        return fail_internal(err, "list %s: %m", folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *to = PATH("%s/%s", home->state, names.items[i]);
        if (rename(PATH("%s/%s", folder, names.items[i]), to) < 0)
            return fail_internal(err, "move %s into place from %s: %m", to, folder);
    }
    if (file_sync(home->state) < 0 || rmdir(folder) < 0 || file_sync(home->state) < 0)
        return fail_internal(err, "remove %s: %m", folder);
    return 0;
}

int staging_recover(const struct home *home, struct error *err)
{
    if (dir_remove(UNFINISHED(home)) < 0)
        return fail_internal(err, "remove %s: %m", UNFINISHED(home));
    if (!file_exists(COMMITTED(home)))
        return 0;
    return move_in(home, err) < 0 ? -1 : 1;
}

static int fail_not_empty(const struct home *home, const char *name, struct error *err)
{
    return fail(err, 409, "conflict",
                "%s already holds data, such as %s; move that home away, or set SANDLOT_HOME to "
                "another folder",
                home->state, name);
}

static int check_empty(const struct home *home, struct error *err)
{
    static const char *const store_files[] = {STORE_FILE, STORE_FILE "-wal", STORE_FILE "-journal"};
    for (size_t i = 0; i < ARRAY_LEN(store_files); i++)
        if (has(home->state, store_files[i]))
            return fail_not_empty(home, store_files[i], err);
    for (const struct home_file *file = home_files; file->name; file++)
        if (!text_equal(file->name, SETTINGS_FILE) && has(home->state, file->name))
            return fail_not_empty(home, file->name, err);
    /* So whatever stands there now cannot keep the commit from being finished. */
    for (const char *const *folder = home_folders; *folder; folder++)
        if (rmdir(PATH("%s/%s", home->state, *folder)) < 0 && errno != ENOENT)
            return fail_not_empty(home, *folder, err);
    return 0;
}

int staging_begin(const struct home *home, struct staging *ret, struct error *err)
{
    if (dir_create(home->state, 0700) < 0)
        return fail_internal(err, "create %s: %m", home->state);
    ret->home = home;
    if ((ret->lock_fd = home_lock_daemon(home, err)) < 0)
        return -1;
    int finished = staging_recover(home, err);
    if (finished > 0)
        return fail(err, 409, "conflict",
                    "%s now holds an earlier restore, which was cut off at its very end",
                    home->state);
    if (finished < 0 || check_empty(home, err) < 0)
        return -1;
    if (mkdir(UNFINISHED(home), 0700) < 0)
        return fail_internal(err, "create %s: %m", UNFINISHED(home));
    TEXT_COPY(ret->folder, UNFINISHED(home));
    return 0;
}

int staging_commit(struct staging *staging, struct error *err)
{
    const struct home *home = staging->home;
    const char *folder = staging->folder;
    bool sets_aside = has(folder, SETTINGS_FILE) && has(home->state, SETTINGS_FILE);
    auto_fd fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (sets_aside && renameat(fd, SETTINGS_FILE, fd, SETTINGS_SET_ASIDE) < 0) ||
        syncfs(fd) < 0 || rename(folder, COMMITTED(home)) < 0 || file_sync(home->state) < 0)
        return fail_internal(err, "save %s: %m", folder);
    return move_in(home, err) < 0 ? -1 : sets_aside;
}

void staging_end(struct staging *staging)
{
    if (*staging->folder)
        dir_remove(staging->folder);
    fd_drop(&staging->lock_fd);
}
