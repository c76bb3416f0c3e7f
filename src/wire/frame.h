/*
 * Framing for the streams between agent and keeper, and between keeper and daemon. A frame is a
 * type (1 byte), a length (3), a channel (4) and a payload. Integers are big-endian.
 */
#pragma once

#include "base/buf.h"

#define FRAME_HEADER_SIZE 8
#define FRAME_PAYLOAD_MAX 0xffffff

struct frame {
    uint8_t type;
    uint32_t channel;
    struct bytes payload;
};

void frame_append(struct buf *out, uint8_t type, uint32_t channel, struct bytes payload);
int frame_send(int fd, uint8_t type, uint32_t channel, struct bytes payload, int64_t deadline);

struct frame_reader {
    int fd;
    size_t payload_max;
    struct buf data;
    size_t taken;
};

void frame_reader_free(struct frame_reader *reader);

/*
 * Takes a frame that was already read: 1 if there is one, 0 if not, -1 (EMSGSIZE) if the next is
 * too large. A payload is valid until the reader is filled again.
 */
int frame_next(struct frame_reader *reader, struct frame *ret);

/* Reads once. Returns the number of bytes, 0 at the end of the stream, or -1. */
ssize_t frame_fill(struct frame_reader *reader, int64_t deadline);

/* Waits for a frame. Returns -1 with errno; the end of the stream is ECONNRESET. */
int frame_receive(struct frame_reader *reader, struct frame *ret, int64_t deadline);
