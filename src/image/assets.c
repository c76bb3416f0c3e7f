#include "image/assets.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/embed.h"
#include "base/process.h"
#include "base/text.h"

EMBED(shared_script, "src/image/debian.sh")
EMBED(kernel_script, "src/image/build-kernel.sh")
EMBED(image_script, "src/image/build-image.sh")

#define BUILDS_KEPT 2
#define EDITION_PREFIX "-"
#define EDITION_FILE(home) PATH("%s/edition", (home)->cache)

struct recipe {
    const char *kind; /* the folder in the cache */
    const char *title;
    struct bytes (*script)(void);
    const char *squashfs;
};

static const struct recipe kernel = {"kernels", "guest kernel", kernel_script, "modules.sqfs"};
static const struct recipe image = {"images", "default image", image_script, "root.sqfs"};

struct job {
    const struct recipe *recipe;
    const struct settings *settings;
};

/* apt knows an exception only as the end of a host's name, or as one address. */
static void add_exceptions(struct strings *env, const char *list)
{
    auto_free char *copy = must(strdup(list));
    auto_buf endings = {0};
    buf_add_text(&endings, "localhost,127.0.0.1");
    char *rest = copy;
    for (char *item; (item = strsep(&rest, ", \t"));) {
        char *length = strchr(item, '/');
        if (length && text_equal(length, strchr(item, ':') ? "/128" : "/32"))
            *length = '\0';
        const char *ending = text_after(item, "*.") ? item + 1 : item;
        if (*ending && !strpbrk(ending, "*/"))
            buf_printf(&endings, ",%s", ending);
    }
    strings_printf(env, "no_proxy=%s", buf_text(&endings));
}

static bool is_set_in(const struct strings *env, const char *variable)
{
    size_t len = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], variable, len) == 0)
            return true;
    return false;
}

/* Ours, with the settings over it. The proxy's password must stay out of every argv. */
static void make_environment(const struct settings *settings, struct strings *env)
{
    const char *proxy = settings->upstream_proxy;
    strings_printf(env, "SANDLOT_DEBIAN_MIRROR=%s", settings->debian_mirror);
    strings_printf(env, "SANDLOT_EXTRA_CA=%s", settings->extra_ca);
    strings_printf(env, "SANDLOT_PROXIED=%s", *proxy ? "yes" : "");
    if (*proxy) {
        strings_printf(env, "http_proxy=%s", proxy);
        strings_printf(env, "https_proxy=%s", proxy);
        add_exceptions(env, settings->upstream_proxy_exceptions);
    }
    for (char **variable = environ; *variable; variable++)
        if (!is_set_in(env, *variable))
            strings_add(env, *variable);
}

static int run_script(const char *script, const char *out, const struct job *job, struct error *err)
{
    char bash[PATH_MAX];
    if (!process_find("bash", bash))
        return fail_internal(err, "bash is not installed");
    auto_strings env = {0};
    make_environment(job->settings, &env);

    struct process_spec spec = {
        .path = bash,
        .argv = (const char *[]){"bash", script, out, NULL},
        .env = (const char *const *)env.items,
        .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO},
        .fd_count = 3,
    };
    pid_t pid = process_start(&spec, err);
    if (pid < 0)
        return -1;
    if (process_wait(pid) != 0)
        return fail(err, 500, ASSET_ERROR,
                    "could not build the %s; `sandlot prepare` tries again and shows why",
                    job->recipe->title);
    return 0;
}

static int build(const char *dir, const void *context, struct error *err)
{
    const struct job *job = context;
    const char *script = PATH("%s/build.sh", dir), *out = PATH("%s/files", dir);
    if (file_replace(PATH("%s/debian.sh", dir), shared_script(), 0600) < 0 ||
        file_replace(script, job->recipe->script(), 0600) < 0 || mkdir(out, 0700) < 0)
        return fail_internal(err, "write to %s: %m", dir);
    if (run_script(script, out, job, err) < 0)
        return -1;

    struct digest digest;
    if (digest_of_file(PATH("%s/%s", out, job->recipe->squashfs), &digest) < 0 ||
        file_replace(PATH("%s/digest", dir), bytes_of_text(digest.hex), 0600) < 0)
        return fail_internal(err, "hash the %s: %m", job->recipe->title);
    /* A jail reads the kernel under its own user id. */
    if (job->recipe == &kernel && chmod(PATH("%s/vmlinux", out), 0644) < 0)
        return fail_internal(err, "make the kernel readable: %m");
    return 0;
}

/*
 * Named after the scripts, so that a change to them builds anew. An update adds its edition, so
 * that no folder changes under a machine that is starting from it.
 */
static void find_entry(const struct home *home, const struct recipe *recipe, const char *edition,
                       char out[PATH_MAX])
{
    path_format(out, "%s/%s/%.8s%.8s%s", home->cache, recipe->kind, digest_of(shared_script()).hex,
                digest_of(recipe->script()).hex, edition);
}

static void find_current(const struct home *home, const struct recipe *recipe, char out[PATH_MAX])
{
    auto_buf edition = {0};
    bool is_updated = file_read(EDITION_FILE(home), ID_SIZE, &edition) == 0 &&
                      id_is_valid(EDITION_PREFIX, buf_text(&edition));
    find_entry(home, recipe, is_updated ? edition.data : "", out);
}

static int ensure(const char *entry, const struct job *job, struct asset *ret, struct error *err)
{
    if (cache_ensure(entry, build, job, err) < 0)
        return -1;
    auto_buf digest = {0};
    if (file_read(PATH("%s/digest", entry), sizeof ret->digest.hex - 1, &digest) < 0)
        return fail_internal(err, "%s is damaged, and safe to delete: %m", entry);
    TEXT_COPY(ret->digest.hex, digest.data);
    path_format(ret->dir, "%s/files", entry);
    return 0;
}

static void trim(const struct home *home, const struct recipe *recipe)
{
    cache_trim(PATH("%s/%s", home->cache, recipe->kind), BUILDS_KEPT);
}

static int ensure_current(const struct home *home, const struct job *job, struct asset *ret,
                          struct error *err)
{
    char entry[PATH_MAX];
    find_current(home, job->recipe, entry);
    bool is_new = !file_exists(entry);
    if (ensure(entry, job, ret, err) < 0)
        return -1;
    if (is_new)
        trim(home, job->recipe);
    return 0;
}

int asset_kernel(const struct home *home, const struct settings *settings, struct asset *ret,
                 struct error *err)
{
    return ensure_current(home, &(struct job){&kernel, settings}, ret, err);
}

static bool is_cached(const struct home *home, const struct recipe *recipe)
{
    char entry[PATH_MAX];
    find_current(home, recipe, entry);
    return file_exists(entry);
}

bool asset_kernel_is_cached(const struct home *home)
{
    return is_cached(home, &kernel);
}

bool asset_default_image_is_cached(const struct home *home)
{
    return is_cached(home, &image);
}

int asset_default_image(const struct home *home, const struct settings *settings, struct asset *ret,
                        struct error *err)
{
    return ensure_current(home, &(struct job){&image, settings}, ret, err);
}

int edition_build(const struct home *home, const struct settings *settings, struct edition *ret,
                  struct error *err)
{
    char entry[PATH_MAX];
    id_generate(EDITION_PREFIX, ret->name);
    find_entry(home, &kernel, ret->name, entry);
    if (ensure(entry, &(struct job){&kernel, settings}, &ret->kernel, err) < 0)
        return -1;
    find_entry(home, &image, ret->name, entry);
    return ensure(entry, &(struct job){&image, settings}, &ret->image, err);
}

int edition_adopt(const struct home *home, const struct edition *edition, struct error *err)
{
    if (file_replace(EDITION_FILE(home), bytes_of_text(edition->name), 0600) < 0)
        return fail_internal(err, "write %s: %m", EDITION_FILE(home));
    trim(home, &kernel);
    trim(home, &image);
    return 0;
}

void edition_discard(const struct home *home, const struct edition *edition)
{
    char entry[PATH_MAX];
    find_entry(home, &kernel, edition->name, entry);
    dir_remove(entry);
    find_entry(home, &image, edition->name, entry);
    dir_remove(entry);
}

static int copy_durably(const char *from, const char *to)
{
    const char *draft = PATH("%s.draft", to);
    auto_fd source = open(from, O_RDONLY | O_CLOEXEC);
    auto_fd fd = source < 0 ? -1 : open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0 && file_copy(source, fd) == 0 && fsync(fd) == 0)
        return rename(draft, to);
    int cause = errno;
    unlink(draft);
    errno = cause;
    return -1;
}

/* Readable by all, in folders that are not: Firecracker may be about to open the same file. */
int asset_install_image(const struct home *home, const struct asset *built, struct error *err)
{
    const char *from = PATH("%s/%s", built->dir, image.squashfs);
    const char *to = HOME_IMAGE(home, built->digest.hex);
    if ((link(from, to) < 0 && errno != EEXIST && copy_durably(from, to) < 0) ||
        chmod(to, 0444) < 0 || file_sync_parent(to) < 0)
        return fail_internal(err, "copy the image to %s: %m", to);
    return 0;
}
