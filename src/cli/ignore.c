#include "cli/ignore.h"

#include <fnmatch.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_MAX (16 * MIB)

struct ignore_rule {
    char *pattern;
    size_t base_len;
    bool negated, anchored, folders_only;
};

void ignore_truncate(struct ignore_rules *rules, size_t count)
{
    while (rules->count > count)
        free(rules->items[--rules->count].pattern);
}

void ignore_free(struct ignore_rules *rules)
{
    ignore_truncate(rules, 0);
    free(TAKE(rules->items));
}

/* Spaces at the end do not count, unless a backslash keeps them. */
static size_t trimmed_length(const char *line)
{
    size_t len = 0;
    for (size_t i = 0; line[i]; i++) {
        bool escapes = line[i] == '\\' && line[i + 1];
        i += escapes;
        if (escapes || line[i] != ' ')
            len = i + 1;
    }
    return len;
}

static void add_line(struct ignore_rules *rules, char *line, size_t base_len)
{
    size_t len = strlen(line);
    if (len > 0 && line[len - 1] == '\r')
        line[len - 1] = '\0';
    if (*line == '#')
        return;
    struct ignore_rule rule = {.base_len = base_len, .negated = *line == '!'};
    line += rule.negated;
    len = trimmed_length(line);
    rule.folders_only = len > 0 && line[len - 1] == '/';
    line[len - rule.folders_only] = '\0';
    if (!*line)
        return;
    rule.anchored = strchr(line, '/');
    rule.pattern = must(strdup(line + (*line == '/')));
    rules->items = must(reallocarray(rules->items, rules->count + 1, sizeof rule));
    rules->items[rules->count++] = rule;
}

void ignore_add(struct ignore_rules *rules, struct bytes text, size_t base_len)
{
    auto_buf copy = {0};
    buf_add(&copy, text.at, text.len);
    for (char *rest = copy.data + (text_after(copy.data, "\xef\xbb\xbf") ? 3 : 0); rest;)
        add_line(rules, strsep(&rest, "\n"), base_len);
}

/* One that cannot be read is an error, since it may be what keeps a secret at home. */
static int add_file(struct ignore_rules *rules, const char *path, size_t base_len,
                    struct error *err)
{
    auto_buf text = {0};
    if (file_read(path, FILE_MAX, &text) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_input(err, "read %s: %m", path);
    ignore_add(rules, buf_bytes(&text), base_len);
    return 0;
}

int ignore_add_folder(struct ignore_rules *rules, const char *folder, struct error *err)
{
    const char *path = PATH("%s.gitignore", folder);
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    return add_file(rules, path, strlen(folder), err);
}

/* Leaves `ret` as it is unless that file of git's config sets core.excludesFile. */
static void read_excludes_setting(const char *path, const char *user_home, char ret[PATH_MAX])
{
    auto_buf text = {0};
    if (file_read(path, FILE_MAX, &text) < 0)
        return;
    bool in_core = false;
    for (char *rest = text.data; rest;) {
        char *value = strsep(&rest, "\n");
        const char *key = text_trim(strsep(&value, "="));
        if (*key == '[')
            in_core = strncasecmp(key, "[core]", strlen("[core]")) == 0;
        if (!in_core || !value || strcasecmp(key, "excludesFile") != 0)
            continue;
        value = text_trim(value);
        bool quoted = *value == '"';
        value += quoted;
        value = text_trim(strsep(&value, quoted ? "\"" : "#;"));
        bool from_home = text_after(value, "~/");
        path_format(ret, "%s%s", from_home ? user_home : "", value + from_home);
    }
}

static int add_users_rules(struct ignore_rules *rules, const char *top, struct error *err)
{
    const char *user_home = getenv("HOME"), *xdg = getenv("XDG_CONFIG_HOME");
    user_home = user_home ? user_home : "";
    const char *config = xdg && *xdg ? xdg : PATH("%s/.config", user_home);
    char path[PATH_MAX];
    path_format(path, "%s/git/ignore", config);
    read_excludes_setting(PATH("%s/git/config", config), user_home, path);
    read_excludes_setting(PATH("%s/.gitconfig", user_home), user_home, path);
    read_excludes_setting(PATH("%s.git/config", top), user_home, path);
    return add_file(rules, path, strlen(top), err);
}

/* In a worktree or submodule, .git is a file that names the folder, which may name a shared one. */
static int add_repository_rules(struct ignore_rules *rules, const char *top, struct error *err)
{
    char git[PATH_MAX];
    path_format(git, "%s.git", top);
    auto_buf text = {0};
    if (file_read(git, PATH_MAX, &text) == 0 && text_after(buf_text(&text), "gitdir:")) {
        const char *named = text_trim(text.data + strlen("gitdir:"));
        path_format(git, "%s%s", *named == '/' ? "" : top, named);
    }
    buf_clear(&text);
    if (file_read(PATH("%s/commondir", git), PATH_MAX, &text) == 0 && text.len > 0) {
        const char *named = text_trim(text.data);
        TEXT_COPY(git, *named == '/' ? named : PATH("%s/%s", git, named));
    }
    return add_file(rules, PATH("%s/info/exclude", git), strlen(top), err);
}

int ignore_add_inherited(struct ignore_rules *rules, const char *folder, struct error *err)
{
    int len = (int)strlen(folder), top_len = len;
    while (top_len > 0 &&
           (folder[top_len - 1] != '/' || !file_exists(PATH("%.*s.git", top_len, folder))))
        top_len--;
    top_len = top_len ? top_len : len;
    const char *top = PATH("%.*s", top_len, folder);
    if (add_users_rules(rules, top, err) < 0 || add_repository_rules(rules, top, err) < 0)
        return -1;
    for (int i = top_len; i < len; i++)
        if (folder[i - 1] == '/' && ignore_add_folder(rules, PATH("%.*s", i, folder), err) < 0)
            return -1;
    return 0;
}

static const char *next_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

static bool is_any_depth(const char *pattern)
{
    size_t stars = strspn(pattern, "*");
    return stars > 1 && stars == strcspn(pattern, "/");
}

static bool part_matches(const char *pattern, const char *path)
{
    auto_free char *glob = must(strndup(pattern, strcspn(pattern, "/")));
    auto_free char *name = must(strndup(path, strcspn(path, "/")));
    return fnmatch(glob, name, 0) == 0;
}

/* Only the latest ** needs to be tried again, so no pattern takes exponential time. */
static bool path_matches(const char *pattern, const char *path)
{
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (path) {
        if (pattern && is_any_depth(pattern)) {
            pattern = retry_pattern = next_part(pattern);
            retry_path = path;
        } else if (pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry_path) {
            pattern = retry_pattern;
            path = retry_path = next_part(retry_path);
        } else {
            return false;
        }
    }
    return !pattern;
}

bool ignore_matches(const struct ignore_rules *rules, const char *path, bool is_folder)
{
    const char *name = strrchr(path, '/') + 1;
    if (text_equal(name, ".git"))
        return true;
    for (size_t i = rules->count; i-- > 0;) {
        const struct ignore_rule *rule = &rules->items[i];
        if ((is_folder || !rule->folders_only) &&
            (rule->anchored ? path_matches(rule->pattern, path + rule->base_len)
                            : fnmatch(rule->pattern, name, 0) == 0))
            return !rule->negated;
    }
    return false;
}
