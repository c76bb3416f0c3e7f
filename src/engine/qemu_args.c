#include "engine/qemu_args.h"

#include <inttypes.h>
#include <x86intrin.h>

#include "base/clock.h"
#include "disk/qcow2.h"
#include "engine/guest_kernel.h"
#include "wire/network.h"

#define OPTION(argv, name, ...) (strings_add(argv, name), strings_printf(argv, __VA_ARGS__))

static void add_file_disk(struct strings *argv, const char *node, enum qemu_fd fd)
{
    OPTION(argv, "-add-fd", "fd=%d,set=%d", fd, fd);
    /* By default a restore would evict the file, which all machines share, from the host's cache.
     */
    OPTION(argv, "-blockdev",
           "file,node-name=%s,filename=/dev/fdset/%d,read-only=on,locking=off,drop-cache=off", node,
           fd);
    OPTION(argv, "-device", "virtio-blk-device,drive=%s", node);
}

/* A guest need not learn of a new size. It keeps within its file system, and QEMU to the end. */
static void add_slot_node(const struct machine_spec *spec, unsigned slot, struct strings *argv)
{
    OPTION(argv, "-blockdev",
           "raw,node-name=" QEMU_SLOT_NODE ",read-only=%s,discard=unmap,file.driver=null-co,"
           "file.read-zeroes=on,file.size=%" PRId64,
           slot, AGENT_SLOT_IS_WRITABLE(slot) ? "off" : "on",
           slot == AGENT_WORKSPACE ? spec->disk_bytes : QCOW2_SIZE_MAX);
}

/* The guest names its disks in this order. */
static void add_devices(const struct machine_spec *spec, struct strings *argv)
{
    add_file_disk(argv, "image", QEMU_FD_IMAGE);
    add_file_disk(argv, "modules", QEMU_FD_MODULES);
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++) {
        add_slot_node(spec, slot, argv);
        OPTION(argv, "-device", "virtio-blk-device,werror=report,drive=" QEMU_SLOT_NODE, slot);
    }

    if (spec->networked)
        OPTION(argv, "-netdev", "tap,id=tap,fd=%d", QEMU_FD_TAP);
    /* A clone has not moved to another switch, so it need not announce itself. */
    OPTION(argv, "-device", "virtio-net-device,guest_announce=off,mac=" NETWORK_GUEST_MAC "%s",
           spec->networked ? ",netdev=tap" : "");
    OPTION(argv, "-device", "virtio-serial-device,max_ports=2");
    OPTION(argv, "-chardev", "socket,id=agent,fd=%d", QEMU_FD_AGENT);
    OPTION(argv, "-device", "virtserialport,nr=1,chardev=agent");
}

static void add_basics(const struct machine_spec *spec, int control_fd, struct strings *argv)
{
    strings_add(argv, spec->qemu);
    strings_add(argv, "-nodefaults");
    strings_add(argv, "-no-user-config");
    OPTION(argv, "-display", "none");
    OPTION(argv, "-chardev", "socket,id=control,fd=%d", control_fd);
    OPTION(argv, "-mon", "chardev=control,mode=control");
}

void qemu_args_disk_server(const struct machine_spec *spec, int control_fd, struct strings *argv)
{
    add_basics(spec, control_fd, argv);
    OPTION(argv, "-machine", "none");
    /* It runs no code, and would otherwise reserve a gigabyte for that. */
    OPTION(argv, "-accel", "tcg,tb-size=1");
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++)
        add_slot_node(spec, slot, argv);
}

void qemu_args_hardware(const struct machine_spec *spec, enum qemu_memory memory,
                        struct strings *argv)
{
    add_basics(spec, QEMU_FD_CONTROL, argv);
    strings_add(argv, "-no-reboot");
    OPTION(argv, "-L", QEMU_FIRMWARE);
    /* Without a clock chip, the kernel waits two seconds for one. */
    OPTION(argv, "-machine", "microvm,acpi=on,rtc=on,memory-backend=ram");
    if (spec->engine->emulated) {
        OPTION(argv, "-accel", "tcg,thread=multi,tb-size=256");
        /* x86-64-v2. Programs that find wider vectors use them, and those emulate slowly. */
        OPTION(argv, "-cpu", "Westmere-v1,+rdrand");
    } else {
        OPTION(argv, "-accel", "kvm");
        /* Nested virtualisation would expose far more of the host's KVM. */
        OPTION(argv, "-cpu", "host,-vmx,-svm");
    }
    OPTION(argv, "-smp", "%" PRId64, spec->vcpus);
    OPTION(argv, "-m", "%" PRId64, spec->memory_mb);
    static const char *const backends[] = {
        [QEMU_MEMORY_ANONYMOUS] = "ram",
        [QEMU_MEMORY_SHARED] = "file,mem-path=/memory,share=on",
        [QEMU_MEMORY_PRIVATE] = "file,mem-path=/memory,share=off",
    };
    /* Merging pages would let one sandbox probe for the content of another's. */
    OPTION(argv, "-object", "memory-backend-%s,id=ram,merge=off,size=%" PRId64 "M",
           backends[memory], spec->memory_mb);

    OPTION(argv, "-chardev", "socket,id=console,fd=%d", QEMU_FD_CONSOLE);
    OPTION(argv, "-serial", "chardev:console");
    add_devices(spec, argv);
}

void qemu_args_kernel(const struct machine_spec *spec, struct buf *cmdline)
{
    guest_kernel_arguments(spec, cmdline);
    buf_add_text(cmdline, " reboot=t");
}

static int64_t measure_tsc_khz(void)
{
    int64_t times[2];
    uint64_t ticks[2];
    for (int i = 0; i < 2; i++) {
        sleep_ms(i == 0 ? 0 : 10);
        /* Of several readings, take the one that was interrupted least. */
        int64_t best = INT64_MAX;
        for (int attempt = 0; attempt < 32; attempt++) {
            int64_t before = clock_ns(CLOCK_MONOTONIC);
            uint64_t count = __rdtsc();
            int64_t took = clock_ns(CLOCK_MONOTONIC) - before;
            if (took < best) {
                best = took;
                times[i] = before;
                ticks[i] = count;
            }
        }
    }
    return (int64_t)((double)(ticks[1] - ticks[0]) * 1e6 / (double)(times[1] - times[0]));
}

void qemu_args_boot(const struct machine_spec *spec, struct strings *argv)
{
    auto_buf cmdline = {0};
    qemu_args_kernel(spec, &cmdline);
    /* An emulated guest reads the host's counter, and would time it badly on a busy host. */
    if (spec->engine->emulated)
        buf_printf(&cmdline, " tsc_early_khz=%" PRId64, measure_tsc_khz());
    OPTION(argv, "-kernel", QEMU_KERNEL);
    OPTION(argv, "-initrd", QEMU_INITRAMFS);
    OPTION(argv, "-append", "%s", cmdline.data);
}
