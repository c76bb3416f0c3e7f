/* The sanitizers' options, and the way out for what they find. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/scope.h"
#include "runtime.h"

#define UNCHECKED __attribute__((no_sanitize("address", "undefined", "thread")))
/* A jail forbids setting limits, and has no core dumps anyway. A level of 2 keeps the signal. */
#define COMMON "disable_coredump=0:handle_segv=2:handle_sigbus=2:handle_abort=2:handle_sigill=2:"

const char reports_path[] = REPORTS_PATH;
const char *reports_source = "";

/* Here, since keepers and jails have no environment. */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
const char *__tsan_default_options(void);
const char *__tsan_default_suppressions(void);
void __sanitizer_on_print(const char *text);

UNCHECKED const char *__asan_default_options(void)
{
    /* Freed memory counts against a gateway's limit. program.c looks for leaks. */
    return COMMON "quarantine_size_mb=16:leak_check_at_exit=0:detect_stack_use_after_return=1";
}

UNCHECKED const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

UNCHECKED const char *__tsan_default_options(void)
{
    /* Threads end with their process. */
    return COMMON "atexit_sleep_ms=0:report_thread_leaks=0:second_deadlock_stack=1";
}

UNCHECKED const char *__tsan_default_suppressions(void)
{
    return "";
}

/* The sanitizer holds its locks, so nothing may be called that it intercepts. */
UNCHECKED static long raw_call(long number, long first, long second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

UNCHECKED static void put(long fd, const volatile char *text)
{
    long len = 0;
    while (text[len])
        len++;
    raw_call(SYS_write, fd, (long)text, len);
}

UNCHECKED void __sanitizer_on_print(const char *text)
{
    static bool has_heading;
    long fd = raw_call(SYS_open, (long)reports_path, O_RDWR | O_CLOEXEC, 0);
    /* The run has failed by now, so any descriptor can be spared. */
    if (fd == -EMFILE && raw_call(SYS_close, STDIN_FILENO, 0, 0) == 0)
        fd = raw_call(SYS_open, (long)reports_path, O_RDWR | O_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (!has_heading) {
        put(fd, "\nFrom sandlot ");
        put(fd, reports_source);
        put(fd, ":\n");
    }
    has_heading = true;
    put(fd, text);
    raw_call(SYS_close, fd, 0, 0);
}
