#include "wire/frame.h"

#include "base/io.h"

void frame_append(struct buf *out, uint8_t type, uint32_t channel, struct bytes payload)
{
    if (payload.len > FRAME_PAYLOAD_MAX)
        abort();
    buf_add_uint(out, 1, type);
    buf_add_uint(out, 3, payload.len);
    buf_add_uint(out, 4, channel);
    buf_add(out, payload.at, payload.len);
}

int frame_send(int fd, uint8_t type, uint32_t channel, struct bytes payload, int64_t deadline)
{
    if (payload.len > FRAME_PAYLOAD_MAX) {
        errno = EMSGSIZE;
        return -1;
    }
    auto_buf frame = {0};
    frame_append(&frame, type, channel, payload);
    return io_write_all(fd, buf_bytes(&frame), deadline);
}

void frame_reader_free(struct frame_reader *reader)
{
    buf_free(&reader->data);
    reader->taken = 0;
}

int frame_next(struct frame_reader *reader, struct frame *ret)
{
    struct bytes rest = buf_bytes(&reader->data), before;
    uint64_t type, len;
    struct frame frame;
    if (!bytes_take(&rest, reader->taken, &before) || !bytes_take_uint(&rest, 1, &type) ||
        !bytes_take_uint(&rest, 3, &len) || !bytes_take_u32(&rest, &frame.channel))
        return 0;
    if (len > reader->payload_max) {
        errno = EMSGSIZE;
        return -1;
    }
    if (!bytes_take(&rest, len, &frame.payload))
        return 0;
    frame.type = (uint8_t)type;
    reader->taken += FRAME_HEADER_SIZE + len;
    *ret = frame;
    return 1;
}

ssize_t frame_fill(struct frame_reader *reader, int64_t deadline)
{
    buf_consume(&reader->data, reader->taken);
    reader->taken = 0;
    return io_read_some(reader->fd, &reader->data, 64 * KIB, deadline);
}

int frame_receive(struct frame_reader *reader, struct frame *ret, int64_t deadline)
{
    int found;
    while ((found = frame_next(reader, ret)) == 0) {
        ssize_t n = frame_fill(reader, deadline);
        if (n == 0)
            errno = ECONNRESET;
        if (n <= 0)
            return -1;
    }
    return found < 0 ? -1 : 0;
}
