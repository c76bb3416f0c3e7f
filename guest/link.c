#include "link.h"

#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>

#include "base/io.h"
#include "wire/frame.h"

static int port = -1;
static struct buf queued;

int link_open(struct error *err)
{
    /* The driver adds the port some time after its device. */
    for (int64_t deadline = deadline_in(30000); monotonic_ms() < deadline; sleep_ms(1)) {
        glob_t found;
        if (glob("/dev/vport*p1", 0, NULL, &found) != 0)
            continue;
        port = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
        globfree(&found);
        if (port >= 0)
            return port;
    }
    return fail_internal(err, "no virtio-serial port appeared");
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
        else
            sleep_ms(1);
    }
    buf_clear(&queued);
}
