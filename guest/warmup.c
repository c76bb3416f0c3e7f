#include "warmup.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>

#include "base/io.h"
#include "launcher.h"
#include "wire/agent.h"

#define NOBODY 65534

static int trigger_fd = -1;
static cpu_set_t all_cpus;

static void run_true(void)
{
    struct agent_run run = {
        .uid = NOBODY,
        .gid = NOBODY,
        .user = "nobody",
        .cwd = "/",
        .argv = (char *[]){"true", NULL},
        .env = (char *[]){"PATH=/usr/local/bin:/usr/bin:/bin", NULL},
    };
    auto_buf request = {0};
    agent_run_encode(&run, &request);
    struct launcher launcher;
    if (launcher_start(&launcher) < 0 || !launcher_run(&launcher, buf_bytes(&request)))
        return;
    io_wait(launcher.control_fd, POLLIN, NO_DEADLINE);
    io_wait(launcher.stdout_fd, POLLIN, NO_DEADLINE);
    waitpid(launcher.pid, NULL, 0);
}

static int pin_to(int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return sched_setaffinity(0, sizeof only, &only);
}

static _Noreturn void await_trigger(int fd, const char *root)
{
    char ignored;
    if (pin_to(1) == 0 && chdir(root) == 0 && chroot(".") == 0 && read(fd, &ignored, 1) == 0)
        run_true();
    _exit(0);
}

int warmup_setup(const char *root, struct error *err)
{
    if (sched_getaffinity(0, sizeof all_cpus, &all_cpus) < 0 || CPU_COUNT(&all_cpus) < 2)
        return 0;
    int ends[2];
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 || pin_to(0) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_internal(err, "start the warm-up process: %m");
    if (pid == 0) {
        close(ends[1]);
        await_trigger(ends[0], root);
    }
    close(ends[0]);
    trigger_fd = ends[1];
    return 0;
}

void warmup_begin(void)
{
    fd_drop(&trigger_fd);
}

void warmup_end(void)
{
    sched_setaffinity(0, sizeof all_cpus, &all_cpus);
}
