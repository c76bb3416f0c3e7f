#include "oci/accounts.h"

#include "base/text.h"

#define FILE_MAX (16 * MIB)

enum {
    NAME = 0,
    ID = 2,
    PRIMARY_GROUP = 3,
    HOME = 5,
    FIELD_COUNT = 7
};

struct account {
    const char *fields[FIELD_COUNT]; /* "" where the line has none */
    int64_t id;                      /* -1 if it is no number */
};

static int64_t id_of(const char *text)
{
    int64_t id;
    return text_to_int(text, 0, INT32_MAX, &id) ? id : -1;
}

static struct account split(char *line)
{
    struct account account;
    line = text_trim(line);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        account.fields[i] = strsep(&line, ":") ?: "";
    account.id = *account.fields[NAME] == '#' ? -1 : id_of(account.fields[ID]);
    return account;
}

/* By id if `wanted` is a number, and otherwise by name. The result points into `file`. */
static bool find(struct buf *file, const char *wanted, struct account *ret)
{
    int64_t id = id_of(wanted);
    for (char *rest = file->data, *line; (line = strsep(&rest, "\n"));) {
        struct account account = split(line);
        if (account.id >= 0 &&
            (id >= 0 ? account.id == id : text_equal(account.fields[NAME], wanted))) {
            *ret = account;
            return true;
        }
    }
    return false;
}

static int find_user(struct buf *passwd, const char *user, struct account *ret, struct error *err)
{
    if (find(passwd, user, ret))
        return 0;
    int64_t id = text_equal(user, "root") ? 0 : id_of(user);
    if (id < 0)
        return fail_input(err, "the image's USER \"%.100s\" is not in its /etc/passwd", user);
    *ret = (struct account){{[NAME] = id ? user : "root", [PRIMARY_GROUP] = "0", [HOME] = "/"}, id};
    return 0;
}

static int64_t find_group(const struct tree *tree, const char *group, struct error *err)
{
    auto_buf file = {0};
    struct account account;
    if (id_of(group) >= 0)
        return id_of(group);
    if (tree_read_file(tree, "/etc/group", FILE_MAX, &file, err) < 0)
        return -1;
    if (find(&file, group, &account))
        return account.id;
    if (text_equal(group, "root"))
        return 0;
    return fail_input(err, "the group \"%.100s\" of the image's USER is not in its /etc/group",
                      group);
}

json_t *accounts_resolve(const struct tree *tree, const char *wanted, struct error *err)
{
    auto_free char *copy = must(strdup(wanted));
    char *group = copy;
    const char *user = strsep(&group, ":");
    auto_buf passwd = {0};
    struct account account;
    if (tree_read_file(tree, "/etc/passwd", FILE_MAX, &passwd, err) < 0 ||
        find_user(&passwd, *user ? user : "0", &account, err) < 0)
        return NULL;
    int64_t gid = group && *group ? find_group(tree, group, err)
                                  : MAX(id_of(account.fields[PRIMARY_GROUP]), 0);
    if (gid < 0)
        return NULL;
    const char *name = account.fields[NAME], *home = account.fields[HOME];
    json_t *resolved = NULL;
    if (*name && strlen(name) < LOGIN_NAME_MAX && strlen(home) < PATH_MAX)
        resolved = json_pack("{ss sI sI ss}", "user", name, "uid", (json_int_t)account.id, "gid",
                             (json_int_t)gid, "home", *home ? home : "/");
    if (!resolved)
        error_set(err, 400, "bad_request", "the image's user has a malformed line in /etc/passwd");
    return resolved;
}

int accounts_put(struct tree *tree, const struct account_file *file, const char *line,
                 struct error *err)
{
    auto_buf old = {0};
    auto_buf edited = {0};
    int found = tree_read_file(tree, file->path, FILE_MAX, &old, err);
    if (found < 0 || (!found && !file->initial))
        return found;
    if (!found)
        buf_add_text(&old, file->initial);
    auto_free char *our_copy = must(strdup(line));
    struct account ours = split(our_copy);
    bool is_placed = false;
    for (char *rest = old.data, *other; (other = strsep(&rest, "\n")) && (*other || rest);) {
        auto_free char *copy = must(strdup(other));
        struct account theirs = split(copy);
        bool has_name = text_equal(theirs.fields[NAME], ours.fields[NAME]);
        if (!is_placed && (has_name || (file->has_ids && theirs.id == ours.id))) {
            buf_printf(&edited, "%s\n", line);
            is_placed = true;
        }
        if (!has_name)
            buf_printf(&edited, "%s\n", other);
    }
    if (!is_placed)
        buf_printf(&edited, "%s\n", line);
    return tree_write_file(tree, file->path, buf_bytes(&edited), file->mode, err);
}
