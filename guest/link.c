#include "link.h"

#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/file.h"
#include "base/io.h"
#include "container.h"
#include "wire/frame.h"
#include "wire/layout.h"

static int port = -1;
static int listener = -1; /* if the stream is vsock */
static struct buf queued;

static int open_serial_port(struct error *err)
{
    /* The driver adds the port some time after its device. */
    for (int64_t deadline = deadline_in(30000); monotonic_ms() < deadline; sleep_ms(1)) {
        glob_t found;
        if (glob("/dev/vport*p1", 0, NULL, &found) != 0)
            continue;
        port = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
        globfree(&found);
        if (port >= 0)
            return 0;
    }
    return fail_internal(err, "no virtio-serial port appeared");
}

/* The guest's own programs can connect too, and must not get to give orders. */
static int accept_host(void)
{
    for (;; sleep_ms(1)) {
        struct sockaddr_vm peer = {0};
        auto_fd fd = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer},
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0 && peer.svm_cid == VMADDR_CID_HOST)
            return fd_take(&fd);
    }
}

static int open_vsock(struct error *err)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_port = AGENT_VSOCK_PORT, .svm_cid = VMADDR_CID_ANY};
    listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return fail_internal(err, "listen on vsock: %m");
    port = accept_host();
    return 0;
}

static void greet(void)
{
    buf_clear(&queued);
    frame_append(&queued, AGENT_READY, 0, bytes_of(NULL, 0));
}

int link_open(struct error *err)
{
    if (in_container)
        port = CONTAINER_FD_LINK;
    /* The initramfs has that driver only if the host wants it used. */
    else if ((file_exists("/dev/vsock") ? open_vsock(err) : open_serial_port(err)) < 0)
        return -1;
    greet();
    return port;
}

void link_await_host(void)
{
    if (in_container)
        _exit(1);
    if (listener < 0) {
        sleep_ms(1);
        return;
    }
    auto_fd fd = accept_host();
    dup3(fd, port, O_CLOEXEC);
    greet();
}

void link_send(enum agent_message type, uint32_t channel, struct bytes payload)
{
    frame_append(&queued, (uint8_t)type, channel, payload);
    if (queued.len >= AGENT_PAYLOAD_MAX)
        link_flush();
}

void link_send_number(enum agent_message type, uint32_t channel, uint32_t number)
{
    uint32_t encoded = htobe32(number);
    link_send(type, channel, bytes_of(&encoded, sizeof encoded));
}

void link_send_failure(uint32_t channel, const char *message)
{
    auto_buf payload = {0};
    buf_add_uint(&payload, 4, AGENT_FAILURE_OTHER);
    buf_add_terminated(&payload, message);
    link_send(AGENT_FAILED, channel, buf_bytes(&payload));
}

void link_flush(void)
{
    /* The driver can run out of memory for a moment. Giving up would tear a frame. */
    struct bytes rest = buf_bytes(&queued), sent;
    while (rest.len > 0) {
        ssize_t n = write(port, rest.at, rest.len);
        if (n > 0)
            bytes_take(&rest, (size_t)n, &sent);
        else if (n < 0 && errno == EAGAIN)
            io_wait(port, POLLOUT, NO_DEADLINE);
        else if ((listener >= 0 || in_container) && errno != ENOMEM)
            break; /* The connection is gone, as the next read will tell. */
        else
            sleep_ms(1);
    }
    buf_clear(&queued);
}
