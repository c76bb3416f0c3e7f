/* Descriptors and Unix sockets. Failures return -1 with errno; a missed deadline is ETIMEDOUT. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"

int io_wait(int fd, short events, int64_t deadline);

/* Appends up to `max` bytes and returns their number, 0 at the end of the stream. */
ssize_t io_read_some(int fd, struct buf *into, size_t max, int64_t deadline);

/* The deadline holds for non-blocking descriptors, which all our sockets are. */
int io_write_all(int fd, struct bytes data, int64_t deadline);
int io_write_at(int fd, struct bytes data, off_t offset);

/* Sends `data` with a copy of the descriptor `passed`. */
int io_send_fd(int socket_fd, struct bytes data, int passed, int64_t deadline);

/* Waits for one message. `ret_passed` gets the descriptor that came with it, if one did. */
ssize_t io_receive_fd(int socket_fd, void *into, size_t max, int *ret_passed);

int io_socket_pair(int *ret_ours, int *ret_theirs);

/* A socket is named inside an open directory, since a full path may not fit an address. */
int unix_listen(int dir_fd, const char *name);
int unix_connect(int dir_fd, const char *name);
