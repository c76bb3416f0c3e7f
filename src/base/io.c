#include "base/io.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define STREAM_SOCKET (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

int io_wait(int fd, short events, int64_t deadline)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int ready;
    while ((ready = poll(&watched, 1, deadline_timeout(deadline))) < 0)
        if (errno != EINTR)
            return -1;
    if (ready > 0)
        return 0;
    errno = ETIMEDOUT;
    return -1;
}

/* After a failed call: whether it should be made again. */
static bool may_retry(int fd, short events, int64_t deadline)
{
    return errno == EINTR || (errno == EAGAIN && io_wait(fd, events, deadline) == 0);
}

ssize_t io_read_some(int fd, struct buf *into, size_t max, int64_t deadline)
{
    char *room = buf_reserve(into, max);
    ssize_t n;
    while ((n = read(fd, room, max)) < 0)
        if (!may_retry(fd, POLLIN, deadline))
            return -1;
    buf_grew(into, (size_t)n);
    return n;
}

int io_write_all(int fd, struct bytes data, int64_t deadline)
{
    struct bytes written;
    while (data.len > 0) {
        ssize_t n = write(fd, data.at, data.len);
        if (n >= 0)
            bytes_take(&data, (size_t)n, &written);
        else if (!may_retry(fd, POLLOUT, deadline))
            return -1;
    }
    return 0;
}

int io_write_at(int fd, struct bytes data, off_t offset)
{
    struct bytes written;
    while (data.len > 0) {
        ssize_t n = pwrite(fd, data.at, data.len, offset);
        if (n < 0)
            return -1;
        bytes_take(&data, (size_t)n, &written);
        offset += n;
    }
    return 0;
}

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int io_send_fd(int socket_fd, struct bytes data, int passed, int64_t deadline)
{
    union fd_control control;
    memset(&control, 0, sizeof control);
    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)data.at, data.len},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };

    ssize_t n;
    while ((n = sendmsg(socket_fd, &message, MSG_NOSIGNAL)) < 0)
        if (!may_retry(socket_fd, POLLOUT, deadline))
            return -1;
    struct bytes sent;
    bytes_take(&data, (size_t)n, &sent);
    return io_write_all(socket_fd, data, deadline);
}

ssize_t io_receive_fd(int socket_fd, void *into, size_t max, int *ret_passed)
{
    union fd_control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){into, max},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_LEN(sizeof(int)),
    };
    ssize_t n;
    while ((n = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC)) < 0)
        if (!may_retry(socket_fd, POLLIN, NO_DEADLINE))
            return -1;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(ret_passed, CMSG_DATA(&control.header), sizeof(int));
    return n;
}

int io_socket_pair(int *ret_ours, int *ret_theirs)
{
    int pair[2];
    if (socketpair(AF_UNIX, STREAM_SOCKET, 0, pair) < 0)
        return -1;
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
    return 0;
}

static struct sockaddr_un address_in(int dir_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    return address;
}

int unix_listen(int dir_fd, const char *name)
{
    struct sockaddr_un address = address_in(dir_fd, name);
    auto_fd fd = socket(AF_UNIX, STREAM_SOCKET, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

int unix_connect(int dir_fd, const char *name)
{
    struct sockaddr_un address = address_in(dir_fd, name);
    auto_fd fd = socket(AF_UNIX, STREAM_SOCKET, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_take(&fd);
}
