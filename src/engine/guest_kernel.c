#include "engine/guest_kernel.h"

#include <cpuid.h>
#include <sys/utsname.h>

void guest_kernel_arguments(const struct machine_spec *spec, struct buf *out)
{
    buf_add_text(out, "rdinit=/sandlot-agent console=ttyS0 quiet panic=-1 swiotlb=noforce "
                      "cryptomgr.notests audit=0 nowatchdog no_timer_check "
                      "transparent_hugepage=madvise rcupdate.rcu_cpu_stall_suppress=1");
    if (!spec->guest_aslr)
        buf_add_text(out, " norandmaps");
    if (!spec->engine->emulated)
        return;
    /* An emulated CPU does not speculate, so mitigations would only cost. */
    buf_add_text(out, " mitigations=off tsc=reliable preempt=none numa=off");
    /*
     * QEMU 7.2 can leave an operand in the flags after CMPXCHG16B, which the kernel's allocator
     * uses. An interrupt just then saves those flags, and the return from it panics.
     */
    buf_add_text(out, " clearcpuid=cx16");
    /* These lie on the path of each exec, open and page fault. */
    if (!spec->guest_hardening)
        buf_add_text(out, " init_on_alloc=0 hardened_usercopy=off randomize_kstack_offset=off "
                          "lsm=landlock,lockdown,yama cgroup.memory=nokmem");
}

void guest_kernel_describe_host(struct buf *out)
{
    static const unsigned leaves[] = {1, 7, 0x80000001, 0x80000002, 0x80000003, 0x80000004};
    for (size_t i = 0; i < ARRAY_LEN(leaves); i++) {
        unsigned a = 0, b = 0, c = 0, d = 0;
        __get_cpuid_count(leaves[i], 0, &a, &b, &c, &d);
        /* Leaf 1 tells in EBX which core we are on. */
        buf_printf(out, "%x %x %x %x\n", a, leaves[i] == 1 ? 0 : b, c, d);
    }
    struct utsname host;
    uname(&host);
    buf_printf(out, "%s %s\n", host.release, host.version);
}
