/* From the host's root to a container's. */
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "jail/plan.h"
#include "wire/layout.h"

#define BIT(name) (UINT64_C(1) << CAP_##name)

/*
 * The last four give nothing, as they count only in the host's namespace. But a program whose file
 * asks for one could not start without.
 */
static const uint64_t capabilities =
    BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FOWNER) | BIT(FSETID) | BIT(KILL) | BIT(SETGID) |
    BIT(SETUID) | BIT(SETPCAP) | BIT(SETFCAP) | BIT(SYS_CHROOT) | BIT(SYS_PTRACE) |
    BIT(NET_BIND_SERVICE) | BIT(NET_RAW) | BIT(AUDIT_WRITE) | BIT(MKNOD);

static void set_limits(const struct plan *plan)
{
    static const struct {
        int resource;
        rlim_t soft, hard;
    } limits[] = {
        /* This one value also keeps the host from running its program for core dumps. */
        {RLIMIT_CORE, 1, 1},
        {RLIMIT_NOFILE, 65536, 1048576},
        {RLIMIT_NICE, 0, 0},
        {RLIMIT_RTPRIO, 0, 0},
        {RLIMIT_MEMLOCK, 8 * MIB, 8 * MIB},
        {RLIMIT_STACK, 8 * MIB, RLIM_INFINITY},
    };
    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        int resource = limits[i].resource;
        struct rlimit limit = {limits[i].soft, limits[i].hard};
        if (setrlimit(resource, &limit) == 0)
            continue;
        /* Root may lack the capability to raise one. */
        plan_check(plan, getrlimit(resource, &limit), "set limits");
        limit.rlim_cur = MIN(limits[i].soft, limit.rlim_max);
        plan_check(plan, setrlimit(resource, &limit), "set limits");
    }
}

void plan_become_guest_root(const struct plan *plan)
{
    const struct jail_container *container = plan->spec->container;
    const char *step = "enter the user namespace";
    set_limits(plan);
    plan_check(plan, sched_setaffinity(0, sizeof container->cpus, &container->cpus), "take CPUs");
    plan_check(plan, syscall(SYS_setgroups, 0, NULL), step);
    plan_check(plan, setns(container->user_namespace, CLONE_NEWUSER), step);
    plan_check(plan, syscall(SYS_setresgid, 0, 0, 0), step);
    plan_check(plan, syscall(SYS_setresuid, 0, 0, 0), step);
}

/* Without no_new_privs, which would stop sudo. The exec leaves only the bounding set. */
void plan_confine_guest_root(const struct plan *plan)
{
    bool listens = plan->spec->container->lacks_cpus;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                            listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, &plan->filter);
    plan_check(plan, listener, "install the filter");
    if (listens)
        plan_check(plan, dup2((int)listener, CONTAINER_FD_CPU_QUESTIONS), "pass descriptors");
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (!(capabilities >> capability & 1))
            plan_check(plan, prctl(PR_CAPBSET_DROP, capability), "drop capabilities");
}
