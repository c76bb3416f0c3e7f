/* Scope cleanup, and the few macros that every file needs. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Keeps errno, so that a caller can still report what failed before the scope ended. */
static inline void fd_drop(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int fd_take(int *fd)
{
    int out = *fd;
    *fd = -1;
    return out;
}

static inline void pointer_drop(void *pointer)
{
    free(*(void **)pointer);
}

#define auto_fd CLEANUP(fd_drop) int
#define auto_free CLEANUP(pointer_drop)

/* Moves a pointer out of a variable that has a cleanup. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

/* Every size is bounded before it is allocated, so a failure means that the host is lost. */
static inline void *must(void *allocation)
{
    if (!allocation)
        abort();
    return allocation;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))
