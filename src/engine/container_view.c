/* The kernel's own files would show the host, so a container gets these, which never change. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "base/crypto.h"
#include "base/io.h"
#include "engine/container_parts.h"

#define CPUS "/sys/devices/system/cpu/"

/* From a place that differs by sandbox, so that they spread over the host's cores. */
static void choose_cpus(int64_t wanted, unsigned seed, struct jail_container *into)
{
    cpu_set_t *cpus = &into->cpus, all;
    sched_getaffinity(0, sizeof all, &all);
    int64_t count = CPU_COUNT(&all), place = seed;
    into->lacks_cpus = count < wanted;
    CPU_ZERO(cpus);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &all) && place++ % count < wanted)
            CPU_SET(cpu, cpus);
}

/* Each is the host's first. Reading them all would interrupt every core. */
static void describe_cpus(int64_t count, struct buf *out)
{
    auto_buf first = {0};
    auto_fd fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    io_read_some(fd, &first, 4 * KIB, NO_DEADLINE);
    auto_buf shared = {0};
    static const char *const kept[] = {"vendor_id", "cpu family", "model", "stepping",
                                       "cpu MHz",   "cache size", "flags", "bogomips"};
    char *rest = first.data;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        for (size_t i = 0; i < ARRAY_LEN(kept); i++)
            if (strncmp(line, kept[i], strlen(kept[i])) == 0)
                buf_printf(&shared, "%s\n", line);
    for (int i = 0; i < count; i++)
        buf_printf(out,
                   "processor\t: %d\n%sphysical id\t: 0\nsiblings\t: %d\ncore id\t\t: %d\n"
                   "cpu cores\t: %d\n\n",
                   i, buf_text(&shared), (int)count, i, (int)count);
}

static void list_cpus(int64_t count, struct buf *out)
{
    buf_printf(out, count > 1 ? "0-%d\n" : "%d\n", (int)count - 1);
}

static void describe_activity(int64_t cpus, struct buf *out)
{
    static const char unused[] = " 0 0 0 0 0 0 0 0 0 0\n";
    buf_printf(out, "cpu %s", unused);
    for (int i = 0; i < cpus; i++)
        buf_printf(out, "cpu%d%s", i, unused);
    /* Processes' start times count from the host's boot. */
    buf_printf(out, "intr 0\nctxt 0\nbtime %" PRId64 "\nprocesses 0\nprocs_running 1\n",
               (clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / 1000000000);
}

static void describe_memory(int64_t megabytes, struct buf *out)
{
    static const char *const whole[] = {"MemTotal:", "MemFree:", "MemAvailable:"};
    static const char *const none[] = {"Buffers:",   "Cached:",   "Active:", "Inactive:",
                                       "SwapTotal:", "SwapFree:", "Shmem:",  "SReclaimable:"};
    for (size_t i = 0; i < ARRAY_LEN(whole); i++)
        buf_printf(out, "%-16s%8" PRId64 " kB\n", whole[i], megabytes * KIB);
    for (size_t i = 0; i < ARRAY_LEN(none); i++)
        buf_printf(out, "%-16s%8d kB\n", none[i], 0);
}

static void invent_boot_id(struct buf *out)
{
    uint8_t id[16];
    random_fill(id, sizeof id);
    for (size_t i = 0; i < sizeof id; i++)
        buf_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", id[i]);
    buf_add_text(out, "\n");
}

void container_view_make(const struct machine *machine, struct container_view *view,
                         struct jail_container *into)
{
    int64_t vcpus = machine->spec.vcpus;
    choose_cpus(vcpus, into->root_id / ID_RANGE_SIZE, into);
    describe_cpus(vcpus, &view->cpuinfo);
    describe_activity(vcpus, &view->stat);
    describe_memory(machine->spec.memory_mb, &view->meminfo);
    invent_boot_id(&view->boot_id);
    list_cpus(vcpus, &view->cpu_list);
    /* Programs size arrays by these, and index them by getcpu, which gives the host's numbers. */
    list_cpus(MAX(vcpus, get_nprocs_conf()), &view->possible_cpus);
    const struct jail_text texts[] = {
        {"/proc/cpuinfo", view->cpuinfo.data},
        {"/proc/stat", view->stat.data},
        {"/proc/meminfo", view->meminfo.data},
        {"/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"},
        {"/proc/vmstat", "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n"},
        {"/proc/sys/kernel/random/boot_id", view->boot_id.data},
        {CPUS "online", view->cpu_list.data},
        {CPUS "possible", view->possible_cpus.data},
        {CPUS "present", view->cpu_list.data},
        {CPUS "kernel_max", "1023\n"},
    };
    _Static_assert(sizeof texts == sizeof view->texts, "there is room for each");
    into->texts = memcpy(view->texts, texts, sizeof texts);
    into->text_count = ARRAY_LEN(texts);
}

void container_view_free(struct container_view *view)
{
    buf_free(&view->cpuinfo);
    buf_free(&view->stat);
    buf_free(&view->meminfo);
    buf_free(&view->boot_id);
    buf_free(&view->cpu_list);
    buf_free(&view->possible_cpus);
}
