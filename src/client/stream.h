/* Reads a command's CBOR stream, which carries output byte for byte. */
#pragma once

#include "client/client.h"
#include "wire/stream.h"

struct stream_reader {
    struct client *client;
    size_t taken;
    /* The current record: output in `data`, or the command. */
    enum stream_record type;
    struct bytes data;
    json_t *command;
};

void stream_reader_free(struct stream_reader *reader);

/* Returns 1 with the next record, and 0 at the end. An error record is a failure. */
int stream_next(struct stream_reader *reader, struct error *err);
