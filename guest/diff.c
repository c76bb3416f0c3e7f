/*
 * Walks two views side by side. Times are never looked at, since a sandbox can set them. What saves
 * reading the image is that an entry which neither workspace has written, and which is the same
 * inode in both views, is the same with all that it holds.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "runtimes.h"
#include "tools.h"
#include "view.h"
#include "wire/tools.h"

#define CHUNK (128 * KIB)

enum side {
    OLD,
    NEW,
    SIDES
};

struct walk {
    const char *scope;
    bool found_scope;
    struct buf path; /* of the current entry; empty for the root */
    struct buf out;
};

/* What one name is in the two views. A mode of 0 says that it is not there. */
struct pair {
    const struct folder *in;
    const char *name;
    struct stat status[SIDES];
};

static off_t next_data(int fd, off_t from, off_t size)
{
    off_t at = lseek(fd, from, SEEK_DATA);
    return at >= 0 ? at : (errno == ENXIO ? size : from);
}

/* These four return a diff_difference if there is one, 0 if not, and -1 if they cannot tell. */
static int compare_content(const struct pair *pair)
{
    static char old[CHUNK], new[CHUNK];
    off_t size = pair->status[NEW].st_size;
    if (size != pair->status[OLD].st_size)
        return DIFF_CONTENT;
    auto_fd old_fd = openat(pair->in[OLD].merged, pair->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    auto_fd new_fd = openat(pair->in[NEW].merged, pair->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (old_fd < 0 || new_fd < 0)
        return -1;
    for (off_t at = 0; at < size;) {
        size_t len = (size_t)MIN(size - at, CHUNK);
        if (pread(old_fd, old, len, at) != (ssize_t)len ||
            pread(new_fd, new, len, at) != (ssize_t)len)
            return -1;
        if (memcmp(old, new, len) != 0)
            return DIFF_CONTENT;
        at += (off_t)len;
        /* Terabytes of holes cost their maker nothing. */
        off_t old_next = at < size ? next_data(old_fd, at, size) : at;
        off_t new_next = at < old_next ? next_data(new_fd, at, size) : at;
        at = MIN(old_next, new_next);
    }
    return 0;
}

static int compare_targets(const struct pair *pair)
{
    static char old[PATH_MAX], new[PATH_MAX];
    ssize_t old_len = readlinkat(pair->in[OLD].merged, pair->name, old, sizeof old);
    ssize_t new_len = readlinkat(pair->in[NEW].merged, pair->name, new, sizeof new);
    if (old_len < 0 || new_len < 0)
        return -1;
    return old_len == new_len && memcmp(old, new, (size_t)old_len) == 0 ? 0 : DIFF_TARGET;
}

static int compare_xattrs(const struct pair *pair)
{
    auto_buf old = {0};
    auto_buf new = {0};
    if (folder_read_xattrs(pair->in[OLD], pair->name, &old) < 0 ||
        folder_read_xattrs(pair->in[NEW], pair->name, &new) < 0)
        return -1;
    return old.len == new.len &&memcmp(buf_text(&old), buf_text(&new), old.len) == 0 ? 0
                                                                                     : DIFF_XATTRS;
}

static int compare(const struct pair *pair)
{
    const struct stat *old = &pair->status[OLD], *new = &pair->status[NEW];
    if ((old->st_mode ^ new->st_mode) & S_IFMT)
        return DIFF_TYPE;
    int inside = old->st_rdev != new->st_rdev ? DIFF_CONTENT : 0;
    if (S_ISREG(new->st_mode))
        inside = compare_content(pair);
    else if (S_ISLNK(new->st_mode))
        inside = compare_targets(pair);
    int xattrs = compare_xattrs(pair);
    if (inside < 0 || xattrs < 0)
        return -1;
    return inside | xattrs | (old->st_mode != new->st_mode ? DIFF_MODE : 0) |
           (old->st_uid != new->st_uid || old->st_gid != new->st_gid ? DIFF_OWNER : 0);
}

static int report(struct walk *walk, const struct pair *pair, enum diff_change change,
                  int differences, struct error *err)
{
    static char target[PATH_MAX];
    enum side side = change == DIFF_REMOVED ? OLD : NEW;
    const struct stat *status = &pair->status[side];
    ssize_t len = S_ISLNK(status->st_mode)
                      ? readlinkat(pair->in[side].merged, pair->name, target, sizeof target - 1)
                      : 0;
    target[MAX(len, 0)] = '\0';
    buf_add_uint(&walk->out, 1, change);
    buf_add_uint(&walk->out, 1, (uint64_t)differences);
    buf_add_uint(&walk->out, 4, status->st_mode);
    buf_add_uint(&walk->out, 4, status->st_uid);
    buf_add_uint(&walk->out, 4, status->st_gid);
    buf_add_uint(&walk->out, 8, S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0);
    buf_add_terminated(&walk->out, walk->path.len ? walk->path.data : "/");
    buf_add_terminated(&walk->out, target);
    return tool_flush(&walk->out, 32 * KIB, err);
}

static int report_change(struct walk *walk, const struct pair *pair, struct error *err)
{
    if (!pair->status[OLD].st_mode || !pair->status[NEW].st_mode)
        return report(walk, pair, pair->status[NEW].st_mode ? DIFF_ADDED : DIFF_REMOVED, 0, err);
    int differences = compare(pair);
    if (differences < 0)
        return report(walk, pair, DIFF_UNREADABLE, 0, err);
    return differences ? report(walk, pair, DIFF_CHANGED, differences, err) : 0;
}

static bool lies_in(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/');
}

static int visit(struct walk *walk, const struct folder in[SIDES], const char *name,
                 struct error *err);

static int visit_names(struct walk *walk, const struct folder in[SIDES],
                       const struct strings *names, struct error *err)
{
    size_t len = walk->path.len;
    for (size_t i = 0; i < names->count; i++) {
        if (i > 0 && text_equal(names->items[i], names->items[i - 1]))
            continue;
        buf_add_text(&walk->path, "/");
        buf_add_text(&walk->path, names->items[i]);
        if (visit(walk, in, names->items[i], err) < 0)
            return -1;
        walk->path.data[walk->path.len = len] = '\0';
    }
    return 0;
}

static int descend(struct walk *walk, const struct pair *pair, struct error *err)
{
    struct folder inside[SIDES] = {NO_FOLDER, NO_FOLDER};
    auto_strings names = {0};
    bool readable = walk->path.len <= DIFF_PATH_MAX;
    for (enum side side = 0; readable && side < SIDES; side++)
        readable = !S_ISDIR(pair->status[side].st_mode) ||
                   (folder_enter(pair->in[side], pair->name, &inside[side]) == 0 &&
                    folder_list(inside[side], &names) == 0);
    int result = readable ? visit_names(walk, inside, &names, err)
                          : report(walk, pair, DIFF_UNREADABLE, 0, err);
    folder_close(&inside[OLD]);
    folder_close(&inside[NEW]);
    return result;
}

static int visit(struct walk *walk, const struct folder in[SIDES], const char *name,
                 struct error *err)
{
    bool is_wanted = lies_in(buf_text(&walk->path), walk->scope);
    bool leads_there = lies_in(walk->scope, buf_text(&walk->path));
    if (!is_wanted && !leads_there)
        return 0;
    struct pair pair = {in, name};
    const struct stat *old = &pair.status[OLD], *new = &pair.status[NEW];
    for (enum side side = 0; side < SIDES; side++)
        if (in[side].merged >= 0 &&
            fstatat(in[side].merged, name, &pair.status[side], AT_SYMLINK_NOFOLLOW) < 0 &&
            errno != ENOENT)
            return report(walk, &pair, DIFF_UNREADABLE, 0, err);
    /* A folder that merges with nothing lists its whiteouts. */
    if (!old->st_mode && !new->st_mode)
        return 0;
    if (!leads_there && old->st_ino == new->st_ino && !folder_has_written(in[OLD], name) &&
        !folder_has_written(in[NEW], name))
        return 0;
    if (is_wanted && report_change(walk, &pair, err) < 0)
        return -1;
    if (!S_ISDIR(old->st_mode) && !S_ISDIR(new->st_mode))
        return 0;
    walk->found_scope |= is_wanted;
    return descend(walk, &pair, err);
}

static void walk_free(struct walk *walk)
{
    buf_free(&walk->path);
    buf_free(&walk->out);
}

int tool_diff(char **args, struct error *err)
{
    struct view image, old, new;
    if (views_prepare(err) < 0 || view_open_image(&image, err) < 0 ||
        view_open_drive(0, args[1], true, &new, err) < 0)
        return -1;
    old = image;
    if (args[2] && view_open_drive(1, args[2], true, &old, err) < 0)
        return -1;
    /* A workspace that lacks it gets an empty one at its next start. */
    struct folder data[SIDES] = {old.data.merged < 0 ? image.data : old.data,
                                 new.data.merged < 0 ? image.data : new.data};

    CLEANUP(walk_free) struct walk walk = {.scope = args[0]};
    if (visit(&walk, (struct folder[]){old.root, new.root}, ".", err) < 0)
        return -1;
    buf_add_text(&walk.path, RUNTIMES_DATA);
    if (visit(&walk, data, ".", err) < 0)
        return -1;
    if (!walk.found_scope)
        return fail_input(err, "there is no folder %.300s; links are not followed", walk.scope);
    return tool_flush(&walk.out, 0, err);
}
