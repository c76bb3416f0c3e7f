/*
 * A command's record: one file in its session's folder, which the keeper appends to and any number
 * of readers follow. No reader can hold up the command, and all outlive the keeper.
 *
 * The file is "SLC1", a flags byte, the exit code (1 byte), the duration in ms (6), the length (4)
 * of a JSON description, that description, and then one frame for each piece of output.
 */
#pragma once

#include "base/json.h"
#include "wire/frame.h"

enum record_stream {
    RECORD_STDOUT = 1,
    RECORD_STDERR = 2
};

struct record_status {
    bool exited;
    bool truncated; /* some output was not kept */
    int exit_code;
    int64_t duration_ms;
};

struct record_writer {
    int fd;
    int64_t size;
};

/* Failures return -1 with errno. */
int record_create(int dir_fd, const char *id, const json_t *description, struct record_writer *ret);
int record_append(struct record_writer *writer, enum record_stream stream, struct bytes data);
int record_set_status(const struct record_writer *writer, const struct record_status *status);

struct record_reader {
    json_t *description;
    struct record_status status;
    struct frame_reader output;
};

#define RECORD_READER_INIT ((struct record_reader){.output.fd = -1})

int record_open(const char *path, struct record_reader *ret);
void record_close(struct record_reader *reader);

/* Once the status says "exited", all output is in the file. */
int record_refresh_status(struct record_reader *reader);

/* Returns 1 with the next piece of output, or 0 if there is no more for now. */
int record_read(struct record_reader *reader, struct frame *ret);
