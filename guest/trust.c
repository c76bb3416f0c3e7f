#include "trust.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "shim.h"

#define BUNDLE_FOLDER "/etc/ssl/certs"
#define BUNDLE_NAME "ca-certificates.crt"
#define BUNDLE BUNDLE_FOLDER "/" BUNDLE_NAME
#define BUNDLE_MAX (16 * MIB)
#define LOCAL "/usr/local/share/ca-certificates"
#define ANCHORS "/etc/pki/ca-trust/source/anchors"
#define AUTHORITY "vercel-proxy-ca"
#define NEW_FILE (O_WRONLY | O_CREAT | O_CLOEXEC)

static int bundle_fd = -1, authority_fd = -1, local_fd = -1;
static off_t image_bundle_len;
static struct strings installed;
static struct timespec installed_at;

/* With none at all, the variables that name ours would hide the roots that programs bring along. */
static int copy_bundle(struct bytes usual)
{
    static const char *const places[] = {BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    auto_buf content = {0};
    for (size_t i = 0; i < ARRAY_LEN(places) && content.len == 0; i++)
        shim_read_image(places[i], BUNDLE_MAX, &content);
    if (content.len == 0)
        buf_add(&content, usual.at, usual.len);
    buf_add_text(&content, "\n");
    image_bundle_len = (off_t)content.len;
    bundle_fd = shim_create(BUNDLE_FOLDER, BUNDLE_NAME);
    return bundle_fd < 0 ? -1 : io_write_at(bundle_fd, buf_bytes(&content), 0);
}

/* One file under three names, so that a claim has one to write. */
static int create_authority(void)
{
    char local[PATH_MAX], anchors[PATH_MAX];
    if (shim_folder(LOCAL, local) < 0 || shim_folder(ANCHORS, anchors) < 0)
        return -1;
    const char *first = PATH(SHIM "%s/" AUTHORITY ".crt", local);
    if ((local_fd = open(PATH(SHIM "%s", local), O_PATH | O_CLOEXEC)) < 0 ||
        (authority_fd = open(first, NEW_FILE, 0644)) < 0 ||
        link(first, PATH(SHIM "%s/" AUTHORITY ".pem", local)) < 0)
        return -1;
    return link(first, PATH(SHIM "%s/" AUTHORITY ".pem", anchors)) < 0 && errno != EEXIST ? -1 : 0;
}

int trust_setup(struct bytes usual, struct error *err)
{
    if (copy_bundle(usual) < 0 || create_authority() < 0)
        return fail_internal(err, "create the trust store: %m");
    return 0;
}

static int replace_from(int fd, off_t offset, struct bytes content)
{
    return io_write_at(fd, content, offset) < 0 ? -1 : ftruncate(fd, offset + (off_t)content.len);
}

/* update-ca-certificates keeps only what is in that folder. */
static int add_local(const char *extra)
{
    auto_fd fd = openat(local_fd, "sandlot-extra-ca.crt", NEW_FILE, 0644);
    return fd < 0 ? -1 : replace_from(fd, 0, bytes_of_text(extra));
}

int trust_install(const char *authority, const char *extra, struct error *err)
{
    strings_free(&installed);
    strings_add(&installed, authority);
    strings_add(&installed, extra);
    auto_buf both = {0};
    buf_add_text(&both, authority);
    buf_add_text(&both, extra);
    if (replace_from(authority_fd, 0, bytes_of_text(authority)) < 0 ||
        replace_from(bundle_fd, image_bundle_len, buf_bytes(&both)) < 0 ||
        (*extra && add_local(extra) < 0))
        return fail_internal(err, "install the sandbox's certificates: %m");
    return 0;
}

void trust_close(void)
{
    struct stat status;
    if (fstat(bundle_fd, &status) == 0)
        installed_at = status.st_mtim;
    fd_drop(&bundle_fd);
    fd_drop(&authority_fd);
    fd_drop(&local_fd);
}

/* A container's agent cannot see the workspace itself, and knows the shim's bundle by its time. */
static bool has_own_bundle(int workspace_fd)
{
    struct stat status;
    const char *path = workspace_fd < 0 ? BUNDLE : "upper" BUNDLE;
    return fstatat(workspace_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) &&
           (workspace_fd >= 0 || memcmp(&status.st_mtim, &installed_at, sizeof installed_at) != 0);
}

void trust_amend_workspace(int workspace_fd)
{
    auto_buf bundle = {0};
    if (installed.count == 0 || !has_own_bundle(workspace_fd) ||
        file_read(BUNDLE, BUNDLE_MAX, &bundle) < 0)
        return;
    auto_buf missing = {0};
    for (size_t i = 0; i < installed.count; i++)
        if (!strstr(buf_text(&bundle), installed.items[i]))
            buf_printf(&missing, "\n%s", installed.items[i]);
    /* A full disk must not keep a sandbox from starting, so a failure is let pass. */
    auto_fd fd = missing.len > 0 ? open(BUNDLE, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd >= 0)
        io_write_all(fd, buf_bytes(&missing), NO_DEADLINE);
}
