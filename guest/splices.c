#include "splices.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"

#define PATIENCE_MS 500

static pid_t helper;

/* They stay stopped until this process ends, and then repeat their call unawares. */
static void stop_splicing_threads(void)
{
    auto_strings processes = {0};
    dir_list("/proc", &processes);
    for (size_t i = 0; i < processes.count; i++) {
        const char *tasks = PATH("/proc/%s/task", processes.items[i]);
        auto_strings threads = {0};
        dir_list(tasks, &threads);
        for (size_t j = 0; j < threads.count; j++) {
            pid_t thread = (pid_t)strtol(threads.items[j], NULL, 10);
            int64_t call;
            if (file_read_number(PATH("%s/%d/syscall", tasks, thread), "", &call) == 0 &&
                call == SYS_splice && ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0)
                ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        }
    }
}

int splices_interrupt(struct error *err)
{
    splices_release();
    if ((helper = fork()) != 0)
        return helper < 0 ? fail_internal(err, "prepare to freeze a disk: %m") : 0;
    for (;;) {
        sleep_ms(PATIENCE_MS);
        stop_splicing_threads();
    }
}

/* The agent's loop reaps it, so that the disk does not stay frozen meanwhile. */
void splices_release(void)
{
    if (helper > 0)
        kill(helper, SIGKILL);
    helper = 0;
}
