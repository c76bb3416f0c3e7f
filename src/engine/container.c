#include "engine/container.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/io.h"
#include "engine/container_parts.h"
#include "net/routes.h"
#include "wire/layout.h"

/* The first whose SquashFS can be shown under other ids. */
#define OLDEST_KERNEL "6.2"
#define TASKS_PER_VCPU 2048
/* No sandbox may have more of the host's tasks than one in so many. */
#define TASKS_SHARE 8
#define CGROUPS_MAX "4096"
#define CGROUP_DEPTH_MAX "4"

const char container_notice[] =
    "containers share the host's kernel, so one bug in it can give a sandbox the host";

int container_check_host(const struct cgroup *parent, struct error *err)
{
    static const char *const devices[] = {"/dev/fuse", LOOP_CONTROL};
    struct utsname kernel;
    uname(&kernel);
    if (geteuid() != 0)
        return fail_input(err, "isolation = container needs a daemon that runs as root");
    if (strverscmp(kernel.release, OLDEST_KERNEL) < 0)
        return fail_input(err, "isolation = container needs Linux " OLDEST_KERNEL " or later");
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        if (access(devices[i], R_OK | W_OK) < 0)
            return fail_input(err, "isolation = container needs %s: %m", devices[i]);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (!*parent->dirs[i])
            return fail_input(err, "isolation = container needs a %s cgroup; see `sandlot doctor`",
                              cgroup_controller_names[i]);
    if (!*parent->tree)
        return fail_input(err, "isolation = container needs cgroup v2, alone or beside v1");
    return 0;
}

/* The guest's ends of what is made in its network namespace. */
struct wiring {
    struct machine *machine;
    int namespace_fd, link_fd, console_fd;
};

static void wiring_close(struct wiring *wiring)
{
    fd_drop(&wiring->namespace_fd);
    fd_drop(&wiring->link_fd);
    fd_drop(&wiring->console_fd);
}

/* A pipe, since through a socket the guest could pass a descriptor that takes for ever to close. */
static int open_console(struct wiring *wiring)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    wiring->machine->console.fd = ends[0];
    wiring->console_fd = ends[1];
    return 0;
}

/* The agent's socket too, since any socket can be asked about the namespace that it was made in. */
static int wire_up(void *context, struct error *err)
{
    struct wiring *wiring = context;
    struct machine *machine = wiring->machine;
    uid_t first = machine->container->ids.first;
    if (unshare(CLONE_NEWNET) < 0 ||
        (wiring->namespace_fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)) < 0 ||
        io_socket_pair(&machine->agent.fd, &wiring->link_fd) < 0 || open_console(wiring) < 0 ||
        /* Or a read would drop an urgent byte, and close the descriptors that came with it. */
        setsockopt(machine->agent.fd, SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int)) < 0 ||
        /* In place of the two capabilities, which guest root has not in this namespace. */
        file_set("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") < 0 ||
        file_set("/proc/sys/net/ipv4/ping_group_range",
                 PATH("%u %u", first, first + ID_RANGE_SIZE - 1)) < 0)
        return fail_internal(err, "make a network namespace: %m");
    file_set("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    if (machine->spec.networked && !(machine->segment = segment_new(wiring->namespace_fd, err)))
        return fail_context(err, "make the machine's network");
    if (routes_set_up_guest(machine->spec.networked) < 0)
        return fail_internal(err, "set up the network interfaces: %m");
    return 0;
}

/* The limits stay the host's. To move a process, the agent must be able to write where it is. */
static int create_cgroup(struct machine *machine, struct error *err)
{
    const struct machine_spec *spec = &machine->spec;
    struct cgroup_limits limits = {
        .memory_bytes = spec->memory_mb * MIB,
        .cpu_percent = spec->vcpus * 100,
        .tasks = MIN(spec->vcpus * TASKS_PER_VCPU, cgroup_host_tasks() / TASKS_SHARE),
        .is_container = true,
    };
    if (cgroup_create(&spec->parent_cgroup, machine->name, &limits, &machine->vmm.cgroup, err) < 0)
        return -1;
    const char *tree = machine->vmm.cgroup.tree, *commands = PATH("%s/" CONTAINER_COMMANDS, tree);
    uid_t root = machine->container->ids.first;
    if (file_set(PATH("%s/cgroup.max.descendants", tree), CGROUPS_MAX) < 0 ||
        file_set(PATH("%s/cgroup.max.depth", tree), CGROUP_DEPTH_MAX) < 0 ||
        mkdir(commands, 0) < 0 || chown(commands, root, root) < 0 || chmod(commands, 0755) < 0 ||
        chown(PATH("%s/cgroup.procs", tree), root, root) < 0)
        return fail_internal(err, "set up %s: %m", tree);
    return 0;
}

static int spawn_agent(struct machine *machine, const char *agent, const struct wiring *wiring,
                       struct error *err)
{
    auto_fd image = container_open_image(machine, err);
    if (image < 0 || create_cgroup(machine, err) < 0)
        return -1;
    struct jail_container inside = {
        .agent = agent,
        .user_namespace = machine->container->ids.namespace_fd,
        .network_namespace = wiring->namespace_fd,
        .image_mount = image,
        .root_id = machine->container->ids.first,
        .memory_bytes = machine->spec.memory_mb * MIB,
    };
    CLEANUP(container_view_free) struct container_view view = {0};
    container_view_make(machine, &view, &inside);
    const char *cpus = inside.lacks_cpus ? PATH("%" PRId64, machine->spec.vcpus) : NULL;
    int console = wiring->console_fd;
    struct jail_spec jail = {
        .role = JAIL_CONTAINER,
        .argv = (char *[]){CONTAINER_AGENT, CONTAINER_FLAG, (char *)cpus, NULL},
        .fds = (int[CONTAINER_FD_COUNT]){console, console, console, wiring->link_fd, console},
        .fd_count = CONTAINER_FD_COUNT,
        .container = &inside,
    };
    return machine_spawn_in(machine, &machine->vmm, &jail, err);
}

static struct container *container_new(void)
{
    struct container *container = NEW(struct container);
    container->ids.lock_fd = container->ids.namespace_fd = -1;
    container->image_fd = container->own_uts_fd = container->freezer_fd = -1;
    pthread_mutex_init(&container->lock, NULL);
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++)
        container->disks[slot].loop.fd = container->disks[slot].ext4.folder_fd = -1;
    return container;
}

static void container_free(struct machine *machine)
{
    auto_free struct container *container = TAKE(machine->container);
    fd_drop(&container->ids.lock_fd);
    fd_drop(&container->ids.namespace_fd);
    fd_drop(&container->image_fd);
    fd_drop(&container->own_uts_fd);
}

/* Or a guest's user could be the same as some VMM, gateway or block server. */
static int check_ids(const struct machine_spec *spec, struct error *err)
{
    int64_t first = spec->container_uid_base, end = first + (int64_t)ID_RANGES * ID_RANGE_SIZE;
    if (first < ID_RANGE_SIZE)
        return fail_internal(err, "malformed machine");
    if (spec->uid_base < end && first < spec->uid_base + JAIL_IDS)
        return fail_internal(err, "the ids of container-uid-base and jail-uid-base overlap");
    return 0;
}

static int start(struct machine *machine, const char *agent, struct error *err)
{
    const struct machine_spec *spec = &machine->spec;
    CLEANUP(wiring_close) struct wiring wiring = {machine, -1, -1, -1};
    if (container_check_host(&spec->parent_cgroup, err) < 0 || check_ids(spec, err) < 0)
        return -1;
    struct container *container = machine->container = container_new();
    if ((container->own_uts_fd = open("/proc/self/ns/uts", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_internal(err, "open a namespace: %m");
    if (id_range_open(LOOP_CONTROL, (uid_t)spec->container_uid_base, &container->ids, err) < 0 ||
        thread_run_apart(wire_up, &wiring, err) < 0 ||
        container_spawn_block_server(machine, wiring.console_fd, err) < 0 ||
        spawn_agent(machine, agent, &wiring, err) < 0)
        return -1;
    return machine_watch(machine, err);
}

static int set_hostname(struct machine *machine, const char *hostname, struct error *err)
{
    if (setns(machine->vmm.pidfd, CLONE_NEWUTS) < 0)
        return fail_internal(err, "enter the container: %m");
    int result = sethostname(hostname, strlen(hostname));
    if (setns(machine->container->own_uts_fd, CLONE_NEWUTS) < 0 || result < 0)
        return fail_internal(err, "set the host name: %m");
    return 0;
}

static const struct steward steward = {
    .start = start,
    .set_hostname = set_hostname,
    .mount_root = container_mount_root,
    .mount_drive = container_mount_drive,
    .flush = container_flush,
    .freeze = container_freeze,
    .thaw = container_thaw,
    .close = container_close,
    .free = container_free,
};

const struct engine engine_container = {
    .name = "container", .steward = &steward, .attach = container_attach, .cover = container_cover};
