#include "group.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "container.h"
#include "wire/layout.h"

#define COMMANDS "/sys/fs/cgroup/commands"
/* Left for the agent and the kernel when commands have taken all that they may. */
#define MEMORY_RESERVE (64 * MIB)

static int commands_fd = -1;
static char tasks_per_command[24];
static struct command_group *released;
/* In a container. */
static int task_count_fd = -1;
static int64_t tasks_max;

static int set_number(const char *path, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return file_set(path, text);
}

static int make_commands_group(void)
{
    int64_t tasks, free_kib;
    if (file_read_number("/proc/sys/kernel/threads-max", "", &tasks) < 0 ||
        file_read_number("/proc/meminfo", "MemAvailable:", &free_kib) < 0 ||
        file_set("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids") < 0 ||
        mkdir(COMMANDS, 0755) < 0 || file_set(COMMANDS "/cgroup.subtree_control", "+pids") < 0 ||
        set_number(COMMANDS "/memory.max", free_kib * KIB - MEMORY_RESERVE) < 0 ||
        set_number(COMMANDS "/pids.max", tasks / 4 * 3) < 0 ||
        (commands_fd = open(COMMANDS, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -1;
    snprintf(tasks_per_command, sizeof tasks_per_command, "%" PRId64, tasks / 8);
    return 0;
}

/* The host has set the limits, for the whole sandbox, and gives us no controller. */
static int find_commands_group(void)
{
    bool has_v1 = file_exists(CONTAINER_CGROUPS_BESIDE_V1);
    const char *tree = has_v1 ? CONTAINER_CGROUPS_BESIDE_V1 : CONTAINER_CGROUPS;
    const char *pids = has_v1 ? CONTAINER_CGROUPS "/pids" : CONTAINER_CGROUPS;
    commands_fd = open(PATH("%s/" CONTAINER_COMMANDS, tree), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    task_count_fd = open(PATH("%s/pids.current", pids), O_RDONLY | O_CLOEXEC);
    return commands_fd < 0 || task_count_fd < 0
               ? -1
               : file_read_number(PATH("%s/pids.max", pids), "", &tasks_max);
}

int groups_setup(struct error *err)
{
    if ((in_container ? find_commands_group() : make_commands_group()) < 0)
        return fail_internal(err, "set up cgroups: %m");

    /* Two in the template spare a new sandbox the cost of making them. */
    struct command_group *first = group_acquire(), *second = group_acquire();
    if (first)
        group_release(first);
    if (second)
        group_release(second);
    return 0;
}

static int write_to(const struct command_group *group, const char *file, const char *text)
{
    auto_fd fd = openat(group->dir_fd, file, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : io_write_all(fd, bytes_of_text(text), NO_DEADLINE);
}

static void group_remove(struct command_group *group)
{
    int cause = errno;
    unlinkat(commands_fd, PATH("%u", group->number), AT_REMOVEDIR);
    fd_drop(&group->dir_fd);
    free(group);
    errno = cause;
}

static struct command_group *group_create(void)
{
    static unsigned last_number;
    struct command_group *group = NEW(struct command_group);
    *group = (struct command_group){.number = ++last_number, .dir_fd = -1};
    const char *name = PATH("%u", group->number);
    if (mkdirat(commands_fd, name, 0755) < 0 ||
        (group->dir_fd = openat(commands_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (!in_container && write_to(group, "pids.max", tasks_per_command) < 0)) {
        group_remove(group);
        return NULL;
    }
    return group;
}

/* The limit counts all tasks of its user, so a later command has a higher one. */
void group_leave_room(pid_t command)
{
    char text[24] = {0};
    if (task_count_fd < 0 || pread(task_count_fd, text, sizeof text - 1, 0) <= 0)
        return;
    rlim_t most = (rlim_t)((strtol(text, NULL, 10) + tasks_max) / 2);
    prlimit(command, RLIMIT_NPROC, &(struct rlimit){most, most}, NULL);
}

static void list_processes(const struct command_group *group, struct buf *pids)
{
    auto_fd fd = openat(group->dir_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && io_read_some(fd, pids, 4 * KIB, NO_DEADLINE) > 0)
        continue;
}

static void offer_to_oom_killer(int64_t pid)
{
    file_set(PATH("/proc/%" PRId64 "/oom_score_adj", pid), "1000");
}

void group_shield_agent(const struct command_group *group, pid_t command)
{
    if (!in_container)
        return;
    /* Its later children inherit that, but it may have some already. */
    offer_to_oom_killer(command);
    auto_buf pids = {0};
    list_processes(group, &pids);
    char *rest = pids.data;
    int64_t pid;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (text_to_int(line, 2, INT_MAX, &pid) && pid != command)
            offer_to_oom_killer(pid);
}

/* Returns -1 if the group is gone: root in the guest may remove it. */
static int is_populated(const struct command_group *group)
{
    char events[sizeof "populated 0" - 1];
    auto_fd fd = openat(group->dir_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, events, sizeof events) != sizeof events)
        return -1;
    return events[sizeof events - 1] != '0';
}

bool group_is_populated(const struct command_group *group)
{
    return is_populated(group) > 0;
}

struct command_group *group_acquire(void)
{
    for (struct command_group **link = &released; *link;) {
        struct command_group *group = *link;
        int populated = is_populated(group);
        if (populated > 0) {
            link = &group->next;
            continue;
        }
        *link = group->next;
        /* The kernel may kill a process that is cloned into a group that was once killed. */
        if (populated == 0 && !group->killed)
            return group;
        group_remove(group);
    }
    return group_create();
}

void group_release(struct command_group *group)
{
    group->next = released;
    released = group;
}

void group_signal(struct command_group *group, int signal)
{
    if (signal == SIGKILL) {
        group->killed = true;
        write_to(group, "cgroup.kill", "1");
        return;
    }
    auto_buf pids = {0};
    list_processes(group, &pids);
    char *rest = pids.data;
    int64_t pid;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (text_to_int(line, 2, INT_MAX, &pid))
            kill((pid_t)pid, signal);
}
