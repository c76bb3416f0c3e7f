/* A sanitized program says what it is, and looks for leaks where its long-lived processes end. */
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "keeper/keeper.h"
#include "node/startup.h"
#include "runtime.h"

#define NOTICE "built with " SANITIZERS ", for tests only: its jails are loosened"

int main(int argc, char **argv);
int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

WRAP(main);
WRAP(log_use_timestamps);
WRAP(node_close);
WRAP(keeper_supervise);

int __wrap_main(int argc, char **argv)
{
    const char *verb = reports_source = argc > 1 ? argv[1] : "";
    faults_listen();
    if (text_equal(verb, "keeper"))
        forks_prepare();
    int code = __real_main(argc, argv);
    if (text_equal(verb, "--version") || text_equal(verb, "-v") || text_equal(verb, "version"))
        printf(NOTICE "\nreports go to %s\n", reports_path);
    return code;
}

/* The daemon calls it as its log begins. */
void __wrap_log_use_timestamps(void)
{
    __real_log_use_timestamps();
    log_line(NOTICE);
    /* Now, so that its count of threads stays the same. */
    forks_prepare();
}

/* The check traces the process, which it cannot while a test does. */
static void look_for_leaks(void)
{
    int64_t tracer = 0;
    file_read_number("/proc/self/status", "TracerPid:", &tracer);
    if (__lsan_do_recoverable_leak_check && tracer == 0)
        __lsan_do_recoverable_leak_check();
}

void __wrap_node_close(struct core *core, bool stops_sandboxes)
{
    __real_node_close(core, stops_sandboxes);
    look_for_leaks();
}

void __wrap_keeper_supervise(struct keeper *keeper)
{
    __real_keeper_supervise(keeper);
    look_for_leaks();
}
