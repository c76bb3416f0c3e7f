#include "engine/machine.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/qcow2.h"
#include "wire/agent.h"

/* What a VMM may use beyond its guest: translated code, disk tables, I/O threads. */
#define VMM_MEMORY (512 * MIB)
#define VMM_CPU_PERCENT 50
#define VMM_TASKS 256
#define DISK_SERVER_CPU_PERCENT 100

/* How long to wait for a VMM to end by itself. One that has hung up may still be flushing. */
#define BLAME_MS 200
#define HUNG_UP_MS 5000

const struct engine *engine_named(const char *name)
{
    static const struct engine *const engines[] = {&engine_firecracker, &engine_qemu_kvm,
                                                   &engine_qemu_emulated, &engine_container};
    for (size_t i = 0; i < ARRAY_LEN(engines); i++)
        if (text_equal(engines[i]->name, name))
            return engines[i];
    return NULL;
}

json_t *machine_spec_encode(const struct machine_spec *spec)
{
    json_t *cgroup = JSON("{sb}", "unified", spec->parent_cgroup.unified);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        json_put_text(cgroup, cgroup_controller_names[i], spec->parent_cgroup.dirs[i]);
    json_put_text(cgroup, "tree", spec->parent_cgroup.tree);
    json_t *encoded = JSON("{ss sb sb so}", "engine", spec->engine->name, "guestAslr",
                           spec->guest_aslr, "networked", spec->networked, "cgroup", cgroup);
    json_put_text(encoded, "vmm", spec->vmm);
    json_put_text(encoded, "qemu", spec->qemu);
    json_put_text(encoded, "kernelDir", spec->kernel_dir);
    json_put_text(encoded, "image", spec->image);
    json_put_int(encoded, "vcpus", spec->vcpus);
    json_put_int(encoded, "memoryMb", spec->memory_mb);
    json_put_int(encoded, "diskBytes", spec->disk_bytes);
    json_put_int(encoded, "uidBase", spec->uid_base);
    json_put_int(encoded, "containerUidBase", spec->container_uid_base);
    return encoded;
}

int machine_spec_decode(const json_t *encoded, struct machine_spec *ret, struct error *err)
{
    *ret = (struct machine_spec){
        .engine = engine_named(json_text_at(encoded, "engine")),
        .vcpus = json_int_at(encoded, "vcpus"),
        .memory_mb = json_int_at(encoded, "memoryMb"),
        .disk_bytes = json_int_at(encoded, "diskBytes"),
        .guest_aslr = json_bool_at(encoded, "guestAslr"),
        .networked = json_bool_at(encoded, "networked"),
        .uid_base = json_int_at(encoded, "uidBase"),
        .container_uid_base = json_int_at(encoded, "containerUidBase"),
    };
    TEXT_COPY(ret->vmm, json_text_at(encoded, "vmm"));
    TEXT_COPY(ret->qemu, json_text_at(encoded, "qemu"));
    TEXT_COPY(ret->kernel_dir, json_text_at(encoded, "kernelDir"));
    TEXT_COPY(ret->image, json_text_at(encoded, "image"));
    const json_t *cgroup = json_object_get(encoded, "cgroup");
    ret->parent_cgroup.unified = json_bool_at(cgroup, "unified");
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        TEXT_COPY(ret->parent_cgroup.dirs[i], json_text_at(cgroup, cgroup_controller_names[i]));
    TEXT_COPY(ret->parent_cgroup.tree, json_text_at(cgroup, "tree"));
    return ret->engine && ret->uid_base > 0 ? 0 : fail_internal(err, "malformed machine");
}

struct machine *machine_new(const struct machine_spec *spec, const char *name, struct error *err)
{
    auto_segment segment = NULL;
    if (spec->networked && !spec->engine->steward && !(segment = segment_new(-1, err))) {
        error_prefix(err, "make the machine's network");
        return NULL;
    }
    struct machine *machine = NEW(struct machine);
    machine->spec = *spec;
    TEXT_COPY(machine->name, name);
    machine->segment = TAKE(segment);
    machine->vmm.pidfd = machine->disk_server.pidfd = -1;
    machine->console.fd = machine->control_fd = machine->shared_fd = -1;
    machine->agent = (struct frame_reader){.fd = -1, .payload_max = AGENT_PAYLOAD_MAX};
    return machine;
}

bool machine_remove_cgroups(const struct cgroup *parent, const char *name)
{
    struct cgroup vmm = cgroup_child(parent, name);
    struct cgroup disk_server = cgroup_child(parent, DISK_SERVER_CGROUP(name));
    if (!cgroup_remove(&vmm))
        cgroup_clear(&vmm);
    return cgroup_remove(&vmm) && cgroup_remove(&disk_server);
}

void machine_free(struct machine **pointer)
{
    struct machine *machine = TAKE(*pointer);
    if (!machine)
        return;
    machine_stop(machine, 0);
    if (machine->container)
        machine->spec.engine->steward->free(machine);
    machine_remove_cgroups(&machine->spec.parent_cgroup, machine->name);
    segment_free(&machine->segment);
    fd_drop(&machine->vmm.pidfd);
    fd_drop(&machine->disk_server.pidfd);
    fd_drop(&machine->control_fd);
    fd_drop(&machine->shared_fd);
    http_conn_free(&machine->api);
    fd_drop(&machine->agent.fd);
    frame_reader_free(&machine->agent);
    buf_free(&machine->control_input);
    strings_free(&machine->argv);
    free(machine);
}

/* A disk server has a cgroup of its own, since the VMM's may need it in order to free memory. */
int machine_spawn(struct machine *machine, struct jail_spec *jail, struct error *err)
{
    const struct machine_spec *spec = &machine->spec;
    bool is_vmm = jail->role != JAIL_DISK_SERVER;
    struct machine_process *process = is_vmm ? &machine->vmm : &machine->disk_server;
    struct cgroup_limits limits = {
        .memory_bytes = (is_vmm ? spec->memory_mb * MIB : 0) + VMM_MEMORY,
        .cpu_percent = is_vmm ? spec->vcpus * 100 + VMM_CPU_PERCENT : DISK_SERVER_CPU_PERCENT,
        .tasks = VMM_TASKS,
    };
    if (cgroup_create(&spec->parent_cgroup,
                      is_vmm ? machine->name : DISK_SERVER_CGROUP(machine->name), &limits,
                      &process->cgroup, err) < 0)
        return -1;
    jail->uid_base = (uid_t)spec->uid_base;
    /* A served file is as long as its disk, and takes no room. */
    jail->file_size_max = jail->served ? QCOW2_SIZE_MAX : qcow2_file_size_max(spec->disk_bytes);
    return machine_spawn_in(machine, process, jail, err);
}

int machine_spawn_in(struct machine *machine, struct machine_process *process,
                     struct jail_spec *jail, struct error *err)
{
    if (machine->in_background)
        cgroup_set_background(&process->cgroup, true);
    jail->cgroup = &process->cgroup;
    pid_t pid = jail_start(jail, err);
    if (pid < 0)
        return -1;
    process->pid = pid;
    process->pidfd = process_open(pid);
    return process->pidfd < 0 ? fail_internal(err, "watch the VMM: %m") : 0;
}

void machine_set_background(struct machine *machine, bool in_background)
{
    if (machine->in_background == in_background)
        return;
    machine->in_background = in_background;
    cgroup_set_background(&machine->vmm.cgroup, in_background);
    cgroup_set_background(&machine->disk_server.cgroup, in_background);
}

int machine_watch(struct machine *machine, struct error *err)
{
    return console_watch(&machine->console, machine->vmm.pidfd, machine->disk_server.pidfd, err);
}

static struct machine_process *layer_writer(struct machine *machine)
{
    return machine->disk_server.pidfd >= 0 ? &machine->disk_server : &machine->vmm;
}

static int raise_file_size_limit(pid_t pid, rlim_t bytes)
{
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_FSIZE, NULL, &limit) < 0)
        return -1;
    limit.rlim_cur = MIN(limit.rlim_max, MAX(limit.rlim_cur, bytes));
    return prlimit(pid, RLIMIT_FSIZE, &limit, NULL);
}

int machine_allow_disk(struct machine *machine, int64_t bytes, struct error *err)
{
    pid_t pid = layer_writer(machine)->pid;
    rlim_t file_size = (rlim_t)qcow2_file_size_max(bytes);
    if (raise_file_size_limit(pid, file_size) == 0)
        return 0;
    /* Root in a container often lacks CAP_SYS_RESOURCE. A child of the VMM's user needs none. */
    int64_t id = 0;
    pid_t child = file_read_number(PATH("/proc/%d/status", pid), "Uid:", &id) < 0 ? -1 : fork();
    if (child == 0)
        _exit(setregid((gid_t)id, (gid_t)-1) < 0 || setreuid((uid_t)id, (uid_t)-1) < 0 ||
              raise_file_size_limit(pid, file_size) < 0);
    if (child < 0 || process_wait(child) != 0)
        return fail_internal(err, "cannot raise the VMM's limit on file sizes");
    return 0;
}

static int64_t timeval_ms(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

void machine_reap(struct machine_process *process)
{
    if (process->pid == 0)
        return;
    kill(process->pid, SIGKILL);
    int status = 0;
    struct rusage usage = {0};
    while (wait4(process->pid, &status, 0, &usage) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    process->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    process->final_cpu_ms = timeval_ms(usage.ru_utime) + timeval_ms(usage.ru_stime);
}

void machine_stop(struct machine *machine, int64_t patience_ms)
{
    struct machine_process *writer = layer_writer(machine);
    if (machine->container)
        machine->spec.engine->steward->close(machine, true, &(struct error){0});
    if (writer != &machine->vmm && machine->vmm.pid > 0)
        kill(machine->vmm.pid, SIGKILL);
    if (writer->pid > 0 && patience_ms > 0 && kill(writer->pid, JAIL_QUIT_SIGNAL) == 0)
        io_wait(writer->pidfd, POLLIN, deadline_in(patience_ms));
    /* In this order, since a VMM cannot end while it waits for a disk server that hangs. */
    machine_reap(&machine->disk_server);
    machine_reap(&machine->vmm);
    console_finish(&machine->console);
}

static bool ends_within(const struct machine_process *process, int64_t patience_ms)
{
    return process->pidfd >= 0 && io_wait(process->pidfd, POLLIN, deadline_in(patience_ms)) == 0;
}

static void tell_of_exit(const char *who, int code, struct error *err)
{
    error_set(err, 500, "internal", "the %s exited with code %d%s", who, code,
              code == 128 + SIGKILL
                  ? " (killed, as when the host or memory-limit runs out of memory)"
                  : "");
}

int machine_blame(struct machine *machine, struct error *err)
{
    bool hung_up = poll(&(struct pollfd){machine->agent.fd, POLLRDHUP, 0}, 1, 0) > 0;
    bool vmm_died = ends_within(&machine->vmm, hung_up ? HUNG_UP_MS : BLAME_MS);
    bool disk_server_died = ends_within(&machine->disk_server, 0);
    machine_stop(machine, 0);
    if (machine->console.guest_halted)
        error_set(err, 500, "internal", "the guest shut down");
    else if (disk_server_died)
        tell_of_exit("disk server", machine->disk_server.exit_code, err);
    else if (vmm_died)
        tell_of_exit(machine->container ? "agent" : "VMM", machine->vmm.exit_code, err);
    console_quote(&machine->console, err);
    return -1;
}

bool machine_was_ended_by_guest(const struct machine *machine)
{
    return machine->vmm.exit_code == 0 || machine->console.guest_halted;
}

static int64_t cpu_ms(const struct machine_process *process)
{
    clockid_t clock;
    if (process->pid == 0 || clock_getcpuclockid(process->pid, &clock) != 0)
        return process->final_cpu_ms;
    return clock_ns(clock) / 1000000;
}

int64_t machine_cpu_ms(const struct machine *machine)
{
    int64_t guest =
        machine->container ? cgroup_cpu_ms(&machine->vmm.cgroup) : cpu_ms(&machine->vmm);
    return guest + cpu_ms(&machine->disk_server);
}

/* A VMM may have no cgroup. Its guest's pages become its own when they are first written. */
int64_t machine_memory_bytes(const struct machine *machine)
{
    if (machine->container)
        return cgroup_written_bytes(&machine->vmm.cgroup);
    int64_t kib = 0;
    if (machine->vmm.pid > 0)
        file_read_number(PATH("/proc/%d/status", machine->vmm.pid), "RssAnon:", &kib);
    return kib * KIB;
}
