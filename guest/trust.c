#include "trust.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"

#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE_MAX (16 * MIB)
#define LOCAL "/usr/local/share/ca-certificates"
#define ANCHORS "/etc/pki/ca-trust/source/anchors"
#define AUTHORITY "/vercel-proxy-ca"
#define NEW_FILE (O_WRONLY | O_CREAT | O_CLOEXEC)

static int bundle_fd = -1, authority_fd = -1, local_fd = -1;
static off_t image_bundle_len;
static struct strings installed;

static int copy_bundle(const char *layer, const char *image)
{
    auto_buf content = {0};
    if (file_read(PATH("%s" BUNDLE, image), BUNDLE_MAX, &content) == 0)
        buf_add_text(&content, "\n");
    image_bundle_len = (off_t)content.len;
    bundle_fd = open(PATH("%s" BUNDLE, layer), NEW_FILE, 0644);
    return bundle_fd < 0 ? -1 : io_write_at(bundle_fd, buf_bytes(&content), 0);
}

int trust_setup(const char *layer, const char *image, struct error *err)
{
    /* One file under three names, so that a claim has one to write. */
    const char *authority = PATH("%s" LOCAL AUTHORITY ".pem", layer);
    if (dir_create(PATH("%s/etc/ssl/certs", layer), 0755) < 0 ||
        dir_create(PATH("%s" LOCAL, layer), 0755) < 0 ||
        dir_create(PATH("%s" ANCHORS, layer), 0755) < 0 || copy_bundle(layer, image) < 0 ||
        (local_fd = open(PATH("%s" LOCAL, layer), O_PATH | O_CLOEXEC)) < 0 ||
        (authority_fd = open(authority, NEW_FILE, 0644)) < 0 ||
        link(authority, PATH("%s" LOCAL AUTHORITY ".crt", layer)) < 0 ||
        link(authority, PATH("%s" ANCHORS AUTHORITY ".pem", layer)) < 0)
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

void trust_amend_workspace(int workspace_fd)
{
    struct stat status;
    auto_buf bundle = {0};
    if (installed.count == 0 ||
        fstatat(workspace_fd, "upper" BUNDLE, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode) || file_read(BUNDLE, BUNDLE_MAX, &bundle) < 0)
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
