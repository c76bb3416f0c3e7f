#include "jail/cgroup.h"

#include <ftw.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/text.h"

#define MOUNT "/sys/fs/cgroup"
/* On v2 a cgroup with controllers for its children holds no process, so the daemon moves here. */
#define DAEMON_LEAF "sandlot-daemon"
/* The most that pids.max takes. */
#define TASKS_MAX 4194304
#define TCP_SHARE 16
#define CPU_PERIOD_US 100000
#define BESIDE_V1 MOUNT "/unified"

const char *const cgroup_controller_names[CGROUP_CONTROLLERS] = {"memory", "cpu", "pids"};

static bool has_word(const char *list, const char *word)
{
    auto_free char *copy = must(strdup(list));
    char *rest = copy;
    for (const char *item; (item = strsep(&rest, ", \n"));)
        if (text_equal(item, word))
            return true;
    return false;
}

/* An empty controller names the unified hierarchy. */
static bool find_own(const char *controller, char out[PATH_MAX])
{
    auto_buf lines = {0};
    file_read("/proc/self/cgroup", MIB, &lines);
    char *rest = lines.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && has_word(controllers, controller))
            return text_copy(out, PATH_MAX, text_equal(line, "/") ? "" : line);
    }
    return false;
}

static bool holds_only_us(const char *dir)
{
    auto_buf pids = {0};
    return file_read(PATH("%s/cgroup.procs", dir), MIB, &pids) == 0 &&
           (pids.len == 0 || text_equal(pids.data, PATH("%d\n", getpid())));
}

static bool can_delegate(const char *dir, const char *controller)
{
    auto_buf available = {0};
    bool is_root = !file_exists(PATH("%s/cgroup.type", dir));
    return file_read(PATH("%s/cgroup.controllers", dir), MIB, &available) == 0 &&
           has_word(available.data, controller) && (is_root || holds_only_us(dir));
}

static void find_tree(const char *path, struct cgroup *cgroup)
{
    char own[PATH_MAX];
    const char *dir = PATH(BESIDE_V1 "/%s", path + strspn(path, "/"));
    if (cgroup->unified)
        TEXT_COPY(cgroup->tree, cgroup->dirs[CGROUP_MEMORY]);
    else if (*path && file_exists(PATH("%s/cgroup.procs", dir)))
        TEXT_COPY(cgroup->tree, dir);
    else if (find_own("", own) && access(PATH(BESIDE_V1 "%s/cgroup.procs", own), W_OK) == 0)
        TEXT_COPY(cgroup->tree, PATH(BESIDE_V1 "%s", own));
    if (strlen(cgroup->tree) >= sizeof cgroup->tree / 2)
        *cgroup->tree = '\0';
}

void cgroup_find(const char *path, struct cgroup *ret)
{
    struct statfs mount;
    *ret = (struct cgroup){0};
    ret->unified = statfs(MOUNT, &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *name = cgroup_controller_names[i];
        char own[PATH_MAX];
        if (!*path && !find_own(ret->unified ? "" : name, own))
            continue;
        const char *below = *path ? path + strspn(path, "/") : own + strspn(own, "/");
        const char *dir =
            ret->unified ? PATH(MOUNT "/%s", below) : PATH(MOUNT "/%s/%s", name, below);
        if (strlen(dir) < sizeof ret->dirs[i] / 2 && access(dir, W_OK) == 0 &&
            file_exists(PATH("%s/cgroup.procs", dir)) && (!ret->unified || can_delegate(dir, name)))
            TEXT_COPY(ret->dirs[i], dir);
    }
    find_tree(path, ret);
}

struct cgroup cgroup_child(const struct cgroup *parent, const char *name)
{
    struct cgroup child = {.unified = parent->unified};
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (*parent->dirs[i])
            TEXT_COPY(child.dirs[i], PATH("%s/%s", parent->dirs[i], name));
    if (*parent->tree)
        TEXT_COPY(child.tree, PATH("%s/%s", parent->tree, name));
    return child;
}

static int set_limit(const char *dir, const char *file, int64_t value, struct error *err)
{
    if (!*dir || value == 0 || file_set(PATH("%s/%s", dir, file), PATH("%" PRId64, value)) == 0)
        return 0;
    /* v1 refuses a quota above the parent's, which then is the tighter limit anyway. */
    if (errno == EINVAL && text_equal(file, "cpu.cfs_quota_us"))
        return 0;
    return fail_internal(err, "set %s/%s: %m", dir, file);
}

static int fit_for_container(const struct cgroup *cgroup, int64_t memory_bytes, struct error *err)
{
    if (dir_create(cgroup->tree, 0700) < 0)
        return fail_internal(err, "create %s: %m", cgroup->tree);
    /* Its guest reads them. */
    for (int i = 0; i <= CGROUP_CONTROLLERS; i++)
        if (chmod(i < CGROUP_CONTROLLERS ? cgroup->dirs[i] : cgroup->tree, 0755) < 0)
            return fail_internal(err, "open up a cgroup: %m");
    /* v1 counts TCP's buffers only under a limit of their own. */
    const struct {
        const char *file;
        int64_t bytes;
    } limits[] = {
        {"swap.max", 0},
        {"memsw.limit_in_bytes", memory_bytes},
        {"kmem.tcp.limit_in_bytes", memory_bytes / TCP_SHARE},
    };
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        /* Which of them there are depends on the version and the kernel. */
        const char *path = PATH("%s/memory.%s", cgroup->dirs[CGROUP_MEMORY], limits[i].file);
        if (file_set(path, PATH("%" PRId64, limits[i].bytes)) < 0 && errno != ENOENT)
            return fail_internal(err, "set %s: %m", path);
    }
    return 0;
}

int cgroup_create(const struct cgroup *parent, const char *name, const struct cgroup_limits *limits,
                  struct cgroup *ret, struct error *err)
{
    struct cgroup made = cgroup_child(parent, name);
    int result = 0;
    for (int i = 0; i < CGROUP_CONTROLLERS && result == 0; i++)
        if (*made.dirs[i] && mkdir(made.dirs[i], 0755) < 0 && errno != EEXIST)
            result = fail_internal(err, "create %s: %m", made.dirs[i]);

    if (result < 0 ||
        set_limit(made.dirs[CGROUP_MEMORY], made.unified ? "memory.max" : "memory.limit_in_bytes",
                  limits->memory_bytes, err) < 0 ||
        set_limit(made.dirs[CGROUP_CPU], made.unified ? "cpu.max" : "cpu.cfs_quota_us",
                  limits->cpu_percent * CPU_PERIOD_US / 100, err) < 0 ||
        set_limit(made.dirs[CGROUP_PIDS], "pids.max", limits->tasks, err) < 0 ||
        (limits->is_container && fit_for_container(&made, limits->memory_bytes, err) < 0)) {
        cgroup_remove(&made);
        return -1;
    }
    *ret = made;
    return 0;
}

static int delegate(const struct cgroup *cgroup, struct error *err)
{
    for (int i = 0; cgroup->unified && i < CGROUP_CONTROLLERS; i++) {
        const char *dir = cgroup->dirs[i];
        int64_t pid;
        if (!*dir)
            continue;
        if (file_exists(PATH("%s/cgroup.type", dir)) &&
            file_read_number(PATH("%s/cgroup.procs", dir), "", &pid) == 0 &&
            (dir_create(PATH("%s/" DAEMON_LEAF, dir), 0755) < 0 ||
             file_set(PATH("%s/" DAEMON_LEAF "/cgroup.procs", dir), "0") < 0))
            return fail_internal(err, "move into %s/" DAEMON_LEAF ": %m", dir);
        const char *name = cgroup_controller_names[i];
        if (file_set(PATH("%s/cgroup.subtree_control", dir), PATH("+%s", name)) < 0)
            return fail_internal(err, "enable the %s controller in %s: %m", name, dir);
    }
    return 0;
}

int64_t cgroup_host_tasks(void)
{
    int64_t ids = INT32_MAX, threads = INT32_MAX;
    file_read_number("/proc/sys/kernel/pid_max", "", &ids);
    file_read_number("/proc/sys/kernel/threads-max", "", &threads);
    return MIN(MIN(ids, threads), TASKS_MAX);
}

int cgroup_create_top(const struct cgroup *parent, const char *name, int64_t memory_bytes,
                      struct cgroup *ret, struct error *err)
{
    struct cgroup_limits limits = {.memory_bytes = memory_bytes,
                                   .tasks = cgroup_host_tasks() / 4 * 3};
    if (delegate(parent, err) < 0 || cgroup_create(parent, name, &limits, ret, err) < 0)
        return -1;
    return delegate(ret, err);
}

void cgroup_set_background(const struct cgroup *cgroup, bool in_background)
{
    const char *dir = cgroup->dirs[CGROUP_CPU];
    if (*dir && cgroup->unified)
        file_set(PATH("%s/cpu.weight", dir), in_background ? "1" : "100");
    else if (*dir)
        file_set(PATH("%s/cpu.shares", dir), in_background ? "10" : "1024");
}

int64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
    int64_t us = 0;
    file_read_number(PATH("%s/cpu.stat", cgroup->tree), "usage_usec ", &us);
    return us / 1000;
}

static int remove_child(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    if (type == FTW_DP && walk->level > 0)
        rmdir(path);
    return 0;
}

void cgroup_clear(const struct cgroup *cgroup)
{
    if (*cgroup->tree && file_set(PATH("%s/cgroup.kill", cgroup->tree), "1") == 0)
        nftw(cgroup->tree, remove_child, 8, FTW_DEPTH | FTW_PHYS);
}

bool cgroup_remove(const struct cgroup *cgroup)
{
    bool removed = !*cgroup->tree || rmdir(cgroup->tree) == 0 || errno != EBUSY;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (*cgroup->dirs[i] && rmdir(cgroup->dirs[i]) < 0 && errno == EBUSY)
            removed = false;
    return removed;
}

static int64_t memory_stat(const struct cgroup *cgroup, const char *v2_key, const char *v1_key)
{
    const char *dir = cgroup->dirs[CGROUP_MEMORY];
    int64_t bytes = 0;
    if (*dir)
        file_read_number(PATH("%s/memory.stat", dir), cgroup->unified ? v2_key : v1_key, &bytes);
    return bytes;
}

int64_t cgroup_anonymous_bytes(const struct cgroup *cgroup)
{
    return memory_stat(cgroup, "anon ", "total_rss ");
}

int64_t cgroup_written_bytes(const struct cgroup *cgroup)
{
    return cgroup_anonymous_bytes(cgroup) + memory_stat(cgroup, "shmem ", "total_shmem ");
}
