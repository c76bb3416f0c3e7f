/* TSan's ways with a new process do not fit the children that make namespaces. */
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "base/thread.h"
#include "runtime.h"

int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);
void __sanitizer_syscall_pre_impl_fork(void);
void __sanitizer_syscall_post_impl_fork(long result);

WRAP(clone);
WRAP(syscall);

#ifdef __SANITIZE_THREAD__
static const bool has_tsan = true;
#else
static const bool has_tsan = false;
#endif

static void *idle(void *unused)
{
    for (;;)
        pause();
    return NULL;
}

static void start_idler(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (thread_start(idle, NULL, NULL) < 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/*
 * TSan starts a thread of its own in the child of a process that has only one, and a child with two
 * cannot enter a user namespace. It leaves the child of any other process alone.
 */
void forks_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (has_tsan)
        pthread_once(&once, start_idler);
}

/* TSan takes every clone for a fork, but this child shares our memory. */
int __wrap_clone(int (*run)(void *), void *stack, int flags, void *argument, ...)
{
    return __clone(run, stack, flags, argument);
}

/* A jail's fork, of which TSan would not hear. The child could find one of TSan's locks taken. */
long __wrap_syscall(long number, ...)
{
    long words[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        words[i] = va_arg(list, long);
    va_end(list);
    bool tells = has_tsan && (number == SYS_clone || number == SYS_clone3);
    if (tells)
        __sanitizer_syscall_pre_impl_fork();
    long result =
        __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (tells)
        __sanitizer_syscall_post_impl_fork(result);
    return result;
}
