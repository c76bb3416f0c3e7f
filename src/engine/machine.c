#include "engine/machine.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread.h"
#include "disk/qcow2.h"
#include "wire/agent.h"

/* What a VMM may use beyond its guest: translated code, disk tables, I/O threads. */
#define VMM_MEMORY (512 * MIB)
#define VMM_CPU_PERCENT 50
#define VMM_TASKS 256

#define QUOTED_MAX 400

const struct engine *engine_named(const char *name)
{
    static const struct engine *const engines[] = {&engine_qemu_kvm, &engine_qemu_emulated};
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
    json_t *encoded = JSON("{ss sb sb so}", "engine", spec->engine->name, "guestAslr",
                           spec->guest_aslr, "networked", spec->networked, "cgroup", cgroup);
    json_put_text(encoded, "vmm", spec->vmm);
    json_put_text(encoded, "kernelDir", spec->kernel_dir);
    json_put_text(encoded, "image", spec->image);
    json_put_int(encoded, "vcpus", spec->vcpus);
    json_put_int(encoded, "memoryMb", spec->memory_mb);
    json_put_int(encoded, "diskBytes", spec->disk_bytes);
    json_put_int(encoded, "uidBase", spec->uid_base);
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
    };
    TEXT_COPY(ret->vmm, json_text_at(encoded, "vmm"));
    TEXT_COPY(ret->kernel_dir, json_text_at(encoded, "kernelDir"));
    TEXT_COPY(ret->image, json_text_at(encoded, "image"));
    const json_t *cgroup = json_object_get(encoded, "cgroup");
    ret->parent_cgroup.unified = json_bool_at(cgroup, "unified");
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        TEXT_COPY(ret->parent_cgroup.dirs[i], json_text_at(cgroup, cgroup_controller_names[i]));
    return ret->engine && ret->uid_base > 0 ? 0 : fail_internal(err, "malformed machine");
}

struct machine *machine_new(const struct machine_spec *spec, const char *name, struct error *err)
{
    struct cgroup cgroup;
    struct cgroup_limits limits = {
        .memory_bytes = spec->memory_mb * MIB + VMM_MEMORY,
        .cpu_percent = spec->vcpus * 100 + VMM_CPU_PERCENT,
        .tasks = VMM_TASKS,
    };
    auto_segment segment = NULL;
    if (spec->networked && !(segment = segment_new(-1, err))) {
        error_prefix(err, "make the machine's network");
        return NULL;
    }
    if (cgroup_create(&spec->parent_cgroup, name, &limits, &cgroup, err) < 0)
        return NULL;
    struct machine *machine = NEW(struct machine);
    machine->spec = *spec;
    machine->cgroup = cgroup;
    machine->segment = TAKE(segment);
    machine->pidfd = machine->control_fd = machine->last_words.fd = -1;
    machine->agent = (struct frame_reader){.fd = -1, .payload_max = AGENT_PAYLOAD_MAX};
    return machine;
}

void machine_free(struct machine **pointer)
{
    struct machine *machine = TAKE(*pointer);
    if (!machine)
        return;
    machine_stop(machine, 0);
    cgroup_remove(&machine->cgroup);
    segment_free(&machine->segment);
    fd_drop(&machine->pidfd);
    fd_drop(&machine->control_fd);
    fd_drop(&machine->agent.fd);
    frame_reader_free(&machine->agent);
    buf_free(&machine->control_input);
    strings_free(&machine->argv);
    free(machine);
}

static void *collect_last_words(void *argument)
{
    struct last_words *words = argument;
    const size_t half = sizeof words->tail / 2;
    auto_buf chunk = {0};
    while (io_read_some(words->fd, &chunk, half - 1, NO_DEADLINE) > 0) {
        if (words->len > half) {
            memmove(words->tail, words->tail + words->len - half, half);
            words->len = half;
        }
        for (size_t i = 0; i < chunk.len; i++)
            if (chunk.data[i] != '\0' && chunk.data[i] != '\r')
                words->tail[words->len++] = chunk.data[i];
        words->tail[words->len] = '\0';
        buf_clear(&chunk);
    }
    return NULL;
}

int machine_spawn(struct machine *machine, struct jail_spec *jail, int console_fd,
                  struct error *err)
{
    auto_fd console = console_fd;
    jail->argv = machine->argv.items;
    jail->cgroup = &machine->cgroup;
    jail->uid_base = (uid_t)machine->spec.uid_base;
    jail->file_size_max = qcow2_file_size_max(machine->spec.disk_bytes);
    jail->role = machine->spec.engine->emulated ? JAIL_VMM : JAIL_VMM_WITH_KVM;
    pid_t pid = jail_start(jail, err);
    if (pid < 0)
        return -1;
    machine->pid = pid;
    machine->pidfd = process_open(pid);

    struct last_words *words = &machine->last_words;
    words->fd = fd_take(&console);
    if (machine->pidfd >= 0 && thread_start(collect_last_words, words, &words->reader) == 0)
        return 0;
    fd_drop(&words->fd);
    return fail_internal(err, "watch the VMM: %m");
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
    rlim_t file_size = (rlim_t)qcow2_file_size_max(bytes);
    if (raise_file_size_limit(machine->pid, file_size) == 0)
        return 0;
    /* Root in a container often lacks CAP_SYS_RESOURCE. A child of the VMM's user needs none. */
    int64_t id = 0;
    pid_t child =
        file_read_number(PATH("/proc/%d/status", machine->pid), "Uid:", &id) < 0 ? -1 : fork();
    if (child == 0)
        _exit(setregid((gid_t)id, (gid_t)-1) < 0 || setreuid((uid_t)id, (uid_t)-1) < 0 ||
              raise_file_size_limit(machine->pid, file_size) < 0);
    if (child < 0 || process_wait(child) != 0)
        return fail_internal(err, "cannot raise the VMM's limit on file sizes");
    return 0;
}

static int64_t timeval_ms(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

void machine_stop(struct machine *machine, int64_t patience_ms)
{
    if (machine->pid == 0)
        return;
    if (patience_ms > 0 && kill(machine->pid, SIGTERM) == 0)
        io_wait(machine->pidfd, POLLIN, deadline_in(patience_ms));
    kill(machine->pid, SIGKILL);

    int status = 0;
    struct rusage usage = {0};
    while (wait4(machine->pid, &status, 0, &usage) < 0 && errno == EINTR)
        continue;
    machine->pid = 0;
    machine->exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    machine->final_cpu_ms = timeval_ms(usage.ru_utime) + timeval_ms(usage.ru_stime);
    if (machine->last_words.fd >= 0) {
        pthread_join(machine->last_words.reader, NULL);
        fd_drop(&machine->last_words.fd);
    }
}

int machine_blame(struct machine *machine, struct error *err)
{
    if (machine->pidfd < 0)
        return -1;
    bool died = io_wait(machine->pidfd, POLLIN, deadline_in(200)) == 0;
    machine_stop(machine, 0);
    if (died)
        error_set(err, 500, "internal", "the VMM exited with code %d%s", machine->exit_code,
                  machine->exit_code == 128 + SIGKILL
                      ? " (killed, as when the host or memory-limit runs out of memory)"
                      : "");
    char *words = machine->last_words.tail;
    /* A warning at start is never why it ended. */
    for (char *end;
         (end = strchr(words, '\n')) && memmem(words, (size_t)(end - words), "warning:", 8);)
        words = end + 1;
    words = text_trim(words);
    /* Of a kernel panic, the place says more than the registers that follow it. */
    for (char *place; *words && (place = strstr(words + 1, "RIP: "));)
        words = place;
    if (text_after(words, "RIP: "))
        words[strnlen(words, QUOTED_MAX)] = '\0';
    size_t len = strlen(words);
    if (len > 0)
        error_set(err, err->status, err->code, "%s; its last words: %s", err->message,
                  words + len - MIN(len, QUOTED_MAX));
    return -1;
}

int64_t machine_cpu_ms(const struct machine *machine)
{
    clockid_t clock;
    if (machine->pid == 0 || clock_getcpuclockid(machine->pid, &clock) != 0)
        return machine->final_cpu_ms;
    return clock_ns(clock) / 1000000;
}
