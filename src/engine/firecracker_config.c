#include "engine/firecracker_config.h"

#include "base/file.h"
#include "engine/firecracker_api.h"
#include "engine/guest_kernel.h"
#include "wire/network.h"

/* Any will do, since each guest's vsock ends in its own VMM. */
#define GUEST_CID 3

static void put(json_t *config, const char *path, json_t *body)
{
    json_array_append_new(config, JSON("[so]", path, body));
}

static json_t *without_feature(const char *leaf, int ecx_bit)
{
    char bitmap[] = "0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";
    bitmap[strlen(bitmap) - 1 - (size_t)ecx_bit] = '0';
    return JSON("{ss ss si s[{ss ss}]}", "leaf", leaf, "subleaf", "0x0", "flags", 0, "modifiers",
                "register", "ecx", "bitmap", bitmap);
}

/* Nested virtualisation would expose far more of the host's KVM. */
static json_t *cpu_template(void)
{
    enum {
        VMX = 5,
        SVM = 2
    };
    return JSON("{s[oo]}", "cpuid_modifiers", without_feature("0x1", VMX),
                without_feature("0x80000001", SVM));
}

static json_t *boot_source(const struct machine_spec *spec)
{
    auto_buf arguments = {0};
    guest_kernel_arguments(spec, &arguments);
    /* Its keyboard controller is only a reset button. */
    buf_add_text(&arguments, " reboot=k i8042.nokbd i8042.noaux");
    return JSON("{ss ss ss}", "kernel_image_path", FIRECRACKER_KERNEL, "initrd_path",
                FIRECRACKER_INITRAMFS, "boot_args", arguments.data);
}

/* With the default cache type, the guest's flushes would never reach the disk. */
static void add_drive(json_t *config, const char *id, bool is_writable)
{
    put(config, PATH("/drives/%s", id),
        JSON("{ss ss sb sb ss}", "drive_id", id, "path_on_host", PATH(FIRECRACKER_DISKS "%s", id),
             "is_root_device", false, "is_read_only", !is_writable, "cache_type", "Writeback"));
}

json_t *firecracker_config(const struct machine_spec *spec, bool will_save)
{
    json_t *config = json_array();
    put(config, "/machine-config",
        JSON("{sI sI sb}", "vcpu_count", (json_int_t)spec->vcpus, "mem_size_mib",
             (json_int_t)spec->memory_mb, "track_dirty_pages", will_save));
    put(config, "/cpu-config", cpu_template());
    put(config, "/boot-source", boot_source(spec));
    /* The guest names its disks in this order. */
    add_drive(config, FIRECRACKER_IMAGE, false);
    add_drive(config, FIRECRACKER_MODULES, false);
    for (unsigned slot = 0; slot < AGENT_SLOTS; slot++)
        add_drive(config, PATH(FIRECRACKER_SLOT, slot), AGENT_SLOT_IS_WRITABLE(slot));
    /* The name is not used: jail/filter.c says how it gets the tap. */
    if (spec->networked)
        put(config, "/network-interfaces/eth0",
            JSON("{ss ss ss}", "iface_id", "eth0", "host_dev_name", "tap", "guest_mac",
                 NETWORK_GUEST_MAC));
    put(config, "/vsock",
        JSON("{si ss}", "guest_cid", GUEST_CID, "uds_path",
             JAIL_SHARED_FOLDER "/" FIRECRACKER_VSOCK_SOCKET));
    return config;
}
