#include "oci/config.h"

#include "base/text.h"
#include "oci/accounts.h"
#include "oci/managed.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define ENV_MAX (64 * KIB)

static json_t *read_environment(const json_t *list, struct error *err)
{
    auto_json *env = JSON("{ss}", "PATH", DEFAULT_PATH);
    const json_t *item;
    size_t i, size = 0;
    json_array_foreach (list, i, item) {
        const char *text = json_string_value(item) ?: "", *equals = strchr(text, '=');
        if ((size += strlen(text) + 1) > ENV_MAX) {
            error_set(err, 400, "bad_request", "the image's ENV is larger than 64 KiB");
            return NULL;
        }
        if (!equals || equals == text)
            continue;
        auto_free char *name = must(strndup(text, (size_t)(equals - text)));
        json_put_text(env, name, equals + 1);
    }
    return TAKE(env);
}

/* One that the image lacks is the user's, who could otherwise write nothing there. */
static int set_cwd(struct tree *tree, const char *wanted, json_t *config, struct error *err)
{
    char path[PATH_MAX] = "/";
    if (!text_copy(path + 1, sizeof path - 1, wanted))
        return fail_input(err, "the image's WORKDIR is too long");
    tree_clean_path(path + 1);
    bool exists = tree_find(tree, path, FOLLOW_ALL);
    struct node *folder = tree_make_folder(tree, path, err);
    if (!folder)
        return fail_context(err, "the image's WORKDIR %.150s", path);
    if (!exists) {
        folder->inode->uid = (uint32_t)json_int_at(config, "uid");
        folder->inode->gid = (uint32_t)json_int_at(config, "gid");
    }
    json_put_text(config, "cwd", path);
    return 0;
}

json_t *config_derive(struct tree *tree, const json_t *oci_config, const char *managed_user,
                      const char *managed_cwd, struct error *err)
{
    const json_t *wishes = json_object_get(oci_config, "config");
    auto_json *env = read_environment(json_object_get(wishes, "Env"), err);
    if (!env)
        return NULL;
    /* We are no layer, and so put no folder in the place of a file. */
    tree->layer = 0;
    const char *cwd = !*managed_user ? json_text_at(wishes, "WorkingDir")
                      : *managed_cwd ? managed_cwd
                                     : MANAGED_HOME;
    auto_json *config = *managed_user ? managed_adapt(tree, managed_user, cwd, env, err)
                                      : accounts_resolve(tree, json_text_at(wishes, "User"), err);
    if (!config || set_cwd(tree, cwd, config, err) < 0)
        return NULL;
    /* Left in the environment, it would be root's home too under sudo. */
    if (*json_text_at(env, "HOME"))
        json_put_text(config, "home", json_text_at(env, "HOME"));
    json_object_del(env, "HOME");
    json_object_set(config, "env", env);
    return TAKE(config);
}
