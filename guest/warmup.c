#include "warmup.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "root.h"

static pid_t stopped;
static cpu_set_t all_cpus;

static int pin_to(int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof only, &only);
}

static _Noreturn void become_warmup(void (*prologue)(void))
{
    /* A traced process stops at a signal, and after exec. `env` covers loading, exec and exit. */
    if (pin_to(1) < 0 || ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
        _exit(127);
    if (prologue && raise(SIGTRAP) == 0)
        prologue();
    root_exec_as_nobody("/", (char *[]){"/usr/bin/env", "true", NULL});
}

void warmup_arm(void (*prologue)(void))
{
    if (sched_getaffinity(0, sizeof all_cpus, &all_cpus) < 0 || CPU_COUNT(&all_cpus) < 2)
        return;
    pid_t pid = fork();
    if (pid == 0)
        become_warmup(prologue);
    int status;
    if (pid > 0 && waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
        stopped = pid;
        pin_to(0);
    }
}

void warmup_release(void)
{
    if (!stopped)
        return;
    ptrace(PTRACE_DETACH, stopped, NULL, NULL);
    sched_setaffinity(0, sizeof all_cpus, &all_cpus);
    stopped = 0;
}
