#include "config/service.h"

#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
/* packaging/sandboxes-unit.sh makes it. */
#define KEEPERS_CGROUP CGROUP_MOUNT SERVICE_SANDBOXES_CGROUP "/keepers"

bool service_is_set_up(void)
{
    static const char *const prefixes[] = {"/etc", "/usr/local/lib", "/usr/lib", "/lib"};
    if (!file_exists(SERVICE_HOME))
        return false;
    /* Not by the daemon's unit, whose name an operator's own may have. */
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
        if (file_exists(PATH("%s/systemd/system/" SERVICE_SANDBOXES_UNIT, prefixes[i])))
            return true;
    return false;
}

bool service_can_run(void)
{
    struct statfs mount;
    return file_exists("/run/systemd/system") && statfs(CGROUP_MOUNT, &mount) == 0 &&
           mount.f_type == CGROUP2_SUPER_MAGIC;
}

bool service_contains_us(void)
{
    auto_buf cgroups = {0};
    file_read("/proc/self/cgroup", MIB, &cgroups);
    return strstr(buf_text(&cgroups), "/" SERVICE_DAEMON_UNIT "\n") && !geteuid();
}

int service_move_to_sandboxes(struct error *err)
{
    if (!file_exists(KEEPERS_CGROUP) || !service_contains_us() ||
        file_set(KEEPERS_CGROUP "/cgroup.procs", "0") == 0)
        return 0;
    return fail_internal(err, "move into " KEEPERS_CGROUP ": %m");
}

static bool has_line(const struct buf *lines, const char *line)
{
    return strstr(buf_text(lines), PATH("\n%s\n", line)) != NULL;
}

int service_ask_state(struct error *err)
{
    auto_buf lines = {0};
    buf_add_text(&lines, "\n");
    const char *argv[] = {"systemctl", "show", "-pActiveState,Job", SERVICE_DAEMON_UNIT, NULL};
    if (process_run(argv, &lines, err) < 0)
        return -1;
    /* A start that waits for another unit is inactive, but has a job. */
    if (!has_line(&lines, "Job="))
        return SERVICE_CHANGING;
    if (has_line(&lines, "ActiveState=inactive"))
        return SERVICE_STOPPED;
    if (has_line(&lines, "ActiveState=failed"))
        return SERVICE_FAILED;
    return has_line(&lines, "ActiveState=active") ? SERVICE_RUNNING : SERVICE_CHANGING;
}

int service_stop(struct error *err)
{
    auto_buf output = {0};
    const char *argv[] = {"systemctl", "stop", SERVICE_DAEMON_UNIT, SERVICE_SANDBOXES_UNIT, NULL};
    return process_run(argv, &output, err);
}

static struct sockaddr_un init_address = {.sun_family = AF_UNIX};
static socklen_t init_address_len;

void service_notify_open(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (name && (*name == '/' || *name == '@') && TEXT_COPY(init_address.sun_path, name)) {
        init_address_len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
        if (*name == '@')
            *init_address.sun_path = '\0';
    }
    unsetenv("NOTIFY_SOCKET");
}

void service_notify(const char *lines)
{
    auto_fd fd = init_address_len ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd >= 0)
        sendto(fd, lines, strlen(lines), MSG_NOSIGNAL, (struct sockaddr *)&init_address,
               init_address_len);
}
