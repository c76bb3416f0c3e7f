/* Loop devices. Each lets go of its file once nothing has it open or mounted. Calls set errno. */
#pragma once

#include "base/scope.h"

#define LOOP_CONTROL "/dev/loop-control"

struct loop {
    int fd;
    char name[16]; /* as in /dev and /sys/block */
};

/* It is read-only if `file_fd` is, and keeps no second copy of what it reads if that is direct. */
int loop_attach(int file_fd, struct loop *ret);

/*
 * A read-only device that all who ask for this file share, and with it the page cache of its file
 * system. Others can find it for as long as `file_fd` stays open.
 */
int loop_share(int file_fd, struct loop *ret);

/* Waits until no file system is mounted from it. */
int loop_await_unmount(const struct loop *loop, int64_t deadline);
