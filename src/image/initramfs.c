#include "image/initramfs.h"

#include <pthread.h>
#include <sys/stat.h>

#include "base/embed.h"
#include "base/file.h"

EMBED(agent_program, "guest/sandlot-agent")

static void pad(struct buf *archive)
{
    buf_add(archive, "\0\0\0", -archive->len % 4);
}

/* One member of a "newc" cpio archive. */
static void add_member(struct buf *archive, const char *name, unsigned mode, struct bytes content)
{
    enum {
        CONSOLE_MAJOR = 5,
        CONSOLE_MINOR = 1
    };
    const size_t fields[] = {
        archive->len + 1, /* inode */
        mode,
        0, /* uid */
        0, /* gid */
        1, /* links */
        0, /* time */
        content.len,
        0, /* the device that holds it, */
        0,
        S_ISCHR(mode) ? CONSOLE_MAJOR : 0, /* and the one that it is */
        S_ISCHR(mode) ? CONSOLE_MINOR : 0,
        strlen(name) + 1,
        0, /* checksum */
    };
    buf_add_text(archive, "070701");
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        buf_printf(archive, "%08zx", fields[i]);
    buf_add_terminated(archive, name);
    pad(archive);
    buf_add(archive, content.at, content.len);
    pad(archive);
}

/* The agent loads them in the order of their names. */
static int add_drivers(struct buf *archive, const char *folder, struct error *err)
{
    auto_strings names = {0};
    if (dir_list(folder, &names) < 0)
        return fail_internal(err, "list the drivers in %s: %m", folder);
    for (size_t i = 0; i < names.count; i++) {
        auto_buf driver = {0};
        if (file_read(PATH("%s/%s", folder, names.items[i]), 64 * MIB, &driver) < 0)
            return fail_internal(err, "read the driver %s: %m", names.items[i]);
        add_member(archive, PATH("drivers/%s", names.items[i]), S_IFREG | 0644, buf_bytes(&driver));
    }
    return 0;
}

int initramfs_write(const char *kernel_dir, bool with_vsock, const char *path, struct error *err)
{
    const struct bytes empty = {0};
    auto_buf archive = {0};
    add_member(&archive, "dev", S_IFDIR | 0755, empty);
    add_member(&archive, "dev/console", S_IFCHR | 0600, empty);
    add_member(&archive, "sandlot-agent", S_IFREG | 0755, agent_program());
    add_member(&archive, "drivers", S_IFDIR | 0755, empty);
    if (add_drivers(&archive, PATH("%s/boot-modules", kernel_dir), err) < 0 ||
        (with_vsock && add_drivers(&archive, PATH("%s/vsock-modules", kernel_dir), err) < 0))
        return -1;
    add_member(&archive, "TRAILER!!!", 0, empty);
    if (file_replace(path, buf_bytes(&archive), 0644) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}

static struct digest agent_digest;

static void hash_agent(void)
{
    agent_digest = digest_of(agent_program());
}

const struct digest *initramfs_agent_digest(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hash_agent);
    return &agent_digest;
}

struct bytes initramfs_agent(void)
{
    return agent_program();
}
