#include "cli/walk.h"

#include <dirent.h>

#include "base/buf.h"
#include "base/text.h"
#include "cli/ignore.h"

struct walk {
    struct buf path;
    size_t top_len;
    struct ignore_rules *rules; /* NULL ignores nothing */
    walk_visitor *visit;
    void *context;
};

static int walk_folder(struct walk *walk, struct error *err);

static int walk_entry(struct walk *walk, struct error *err)
{
    const char *path = walk->path.data;
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : fail_input(err, "%s: %m", path);
    if (walk->rules && ignore_matches(walk->rules, path, S_ISDIR(status.st_mode)))
        return 0;
    if (walk->visit(path, path + walk->top_len, &status, walk->context, err) < 0)
        return -1;
    buf_add_text(&walk->path, "/");
    return S_ISDIR(status.st_mode) ? walk_folder(walk, err) : 0;
}

/* The path ends in a slash. */
static int walk_folder(struct walk *walk, struct error *err)
{
    size_t len = walk->path.len, rule_count = walk->rules ? walk->rules->count : 0;
    if (walk->rules && ignore_add_folder(walk->rules, walk->path.data, err) < 0)
        return -1;
    struct dirent **entries;
    int count = scandir(walk->path.data, &entries, NULL, alphasort), result = 0;
    if (count < 0)
        return fail_input(err, "list %s: %m", walk->path.data);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        if (result < 0 || text_equal(name, ".") || text_equal(name, ".."))
            continue;
        walk->path.len = len;
        buf_add_text(&walk->path, name);
        result = walk_entry(walk, err);
    }
    free(entries);
    if (walk->rules)
        ignore_truncate(walk->rules, rule_count);
    return result;
}

int walk_tree(const char *top, bool honours_gitignore, walk_visitor *visit, void *context,
              struct error *err)
{
    auto_free char *real = realpath(top, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        return fail_input(err, "%s: %m", top);
    if (visit(real, "", &status, context, err) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode))
        return 0;
    auto_ignore rules = {0};
    struct walk walk = {
        .rules = honours_gitignore ? &rules : NULL, .visit = visit, .context = context};
    buf_printf(&walk.path, "%s/", text_equal(real, "/") ? "" : real);
    walk.top_len = walk.path.len - 1;
    int result = honours_gitignore ? ignore_add_inherited(&rules, walk.path.data, err) : 0;
    if (result == 0)
        result = walk_folder(&walk, err);
    buf_free(&walk.path);
    return result;
}
