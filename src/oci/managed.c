#include "oci/managed.h"

#include "base/file.h"
#include "base/text.h"
#include "oci/accounts.h"

#define ID 1000
#define LOCAL_BIN MANAGED_HOME "/.local/bin"
#define NPM_PREFIX MANAGED_HOME "/.global/npm"
#define PNPM_HOME MANAGED_HOME "/.global/pnpm"
#define PATH_START                                                                                 \
    LOCAL_BIN ":" NPM_PREFIX "/bin:" PNPM_HOME "/bin:" PNPM_HOME ":" MANAGED_HOME "/bin"
#define PYTHON_MARKER "EXTERNALLY-MANAGED"

/* Whoever had the id keeps it as a second name, so that the image's own scripts still work. */
static int add_user(struct tree *tree, const char *user, struct error *err)
{
    static const struct account_file passwd = {"/etc/passwd", 0644,
                                               "root:x:0:0:root:/root:/bin/sh\n", true},
                                     group = {"/etc/group", 0644, "root:x:0:\n", true},
                                     shadow = {"/etc/shadow", 0600, "root:*:::::::\n"},
                                     gshadow = {"/etc/gshadow"};
    const char *shell = tree_find(tree, "/bin/bash", FOLLOW_ALL) ? "/bin/bash" : "/bin/sh";
    const char *line = PATH("%s:x:%d:%d::" MANAGED_HOME ":%s", user, ID, ID, shell);
    if (accounts_put(tree, &passwd, line, err) < 0 ||
        accounts_put(tree, &group, PATH("%s:x:%d:", user, ID), err) < 0 ||
        accounts_put(tree, &shadow, PATH("%s:!:::::::", user), err) < 0 ||
        accounts_put(tree, &gshadow, PATH("%s:!::", user), err) < 0)
        return -1;
    const char *rules = PATH("Defaults !env_reset, !env_delete, !secure_path, always_set_home\n"
                             "Defaults !fqdn, !use_pty\n"
                             "%s ALL=(ALL:ALL) NOPASSWD: ALL\n",
                             user);
    return tree_write_file(tree, "/etc/sudoers.d/sandlot", bytes_of_text(rules), 0440, err);
}

static int add_folders(struct tree *tree, const char *cwd, struct error *err)
{
    const char *const paths[] = {
        MANAGED_HOME,      MANAGED_HOME "/.local", LOCAL_BIN, MANAGED_HOME "/.global", NPM_PREFIX,
        NPM_PREFIX "/bin", NPM_PREFIX "/lib",      PNPM_HOME, PNPM_HOME "/bin",        cwd,
    };
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        struct node *folder = tree_make_folder(tree, paths[i], err);
        if (!folder)
            return fail_context(err, "create %s", paths[i]);
        folder->inode->uid = folder->inode->gid = ID;
    }
    return 0;
}

static int remove_marker(struct node *library, void *context)
{
    struct node *marker = tree_child(library, PYTHON_MARKER);
    if (marker && text_after(library->name, "python"))
        tree_remove(marker);
    return 0;
}

static int allow_pip(struct tree *tree, struct error *err)
{
    static const char *const libraries[] = {"/usr/lib", "/usr/lib64", "/usr/local/lib"};
    for (size_t i = 0; i < ARRAY_LEN(libraries); i++) {
        const struct node *folder = tree_find(tree, libraries[i], FOLLOW_ALL);
        if (folder)
            tree_each_child(folder, remove_marker, NULL);
    }
    /* For a Python that is installed later. */
    if (!tree_find(tree, "/etc/dpkg/dpkg.cfg.d", FOLLOW_ALL))
        return 0;
    return tree_write_file(tree, "/etc/dpkg/dpkg.cfg.d/sandlot",
                           bytes_of_text("path-exclude=/usr/lib/python3*/" PYTHON_MARKER "\n"),
                           0644, err);
}

/* Many an /etc/profile overwrites PATH. */
static int keep_path_at_login(struct tree *tree, const char *path, struct error *err)
{
    auto_buf script = {0};
    buf_add_text(&script, "case :$PATH: in *:" LOCAL_BIN ":*) ;; *) PATH='");
    for (const char *c = path; *c; c++)
        buf_add_text(&script, *c == '\'' ? "'\\''" : (char[]){*c, '\0'});
    buf_add_text(&script, "' ;; esac\n");
    return tree_write_file(tree, "/etc/profile.d/00-sandlot.sh", buf_bytes(&script), 0644, err);
}

json_t *managed_adapt(struct tree *tree, const char *user, const char *cwd, json_t *env,
                      struct error *err)
{
    json_object_set_new(env, "PATH", json_sprintf(PATH_START ":%s", json_text_at(env, "PATH")));
    json_put_text(env, "LANG", "C.UTF-8");
    json_put_text(env, "NPM_CONFIG_PREFIX", NPM_PREFIX);
    json_put_text(env, "PNPM_HOME", PNPM_HOME);
    json_object_del(env, "HOME");
    if (add_user(tree, user, err) < 0 || add_folders(tree, cwd, err) < 0 ||
        allow_pip(tree, err) < 0 || keep_path_at_login(tree, json_text_at(env, "PATH"), err) < 0)
        return NULL;
    return JSON("{ss si si ss}", "user", user, "uid", ID, "gid", ID, "home", MANAGED_HOME);
}
