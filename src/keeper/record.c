#include "keeper/record.h"

#include <fcntl.h>

#include "base/io.h"

#define MAGIC "SLC1"

enum {
    FLAGS_AT = 4,
    OUTCOME_AT = 5,
    OUTCOME_SIZE = 7,
    HEADER_SIZE = 16
};
enum {
    FLAG_EXITED = 1,
    FLAG_TRUNCATED = 2
};

int record_create(int dir_fd, const char *id, const json_t *description, struct record_writer *ret)
{
    auto_buf text = {0};
    auto_buf head = {0};
    json_append(description, &text);
    buf_add_text(&head, MAGIC);
    buf_add_uint(&head, 1 + OUTCOME_SIZE, 0);
    buf_add_uint(&head, 4, text.len);
    buf_add(&head, text.data, text.len);

    auto_fd fd = openat(dir_fd, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (io_write_at(fd, buf_bytes(&head), 0) < 0) {
        int cause = errno;
        unlinkat(dir_fd, id, 0);
        errno = cause;
        return -1;
    }
    *ret = (struct record_writer){fd_take(&fd), (int64_t)head.len};
    return 0;
}

int record_append(struct record_writer *writer, enum record_stream stream, struct bytes data)
{
    auto_buf frame = {0};
    frame_append(&frame, (uint8_t)stream, 0, data);
    if (io_write_at(writer->fd, buf_bytes(&frame), writer->size) < 0)
        return -1;
    writer->size += (int64_t)frame.len;
    return 0;
}

int record_set_status(const struct record_writer *writer, const struct record_status *status)
{
    auto_buf outcome = {0};
    buf_add_uint(&outcome, 1, (uint64_t)status->exit_code);
    buf_add_uint(&outcome, OUTCOME_SIZE - 1, (uint64_t)status->duration_ms);
    uint8_t flags = (status->exited ? FLAG_EXITED : 0) | (status->truncated ? FLAG_TRUNCATED : 0);
    /* The flag goes last, so that no reader sees it before the outcome. */
    if (io_write_at(writer->fd, buf_bytes(&outcome), OUTCOME_AT) < 0)
        return -1;
    return io_write_at(writer->fd, bytes_of(&flags, 1), FLAGS_AT);
}

static int read_header(struct record_reader *reader, uint32_t *ret_description_len)
{
    uint8_t header[HEADER_SIZE];
    ssize_t n = pread(reader->output.fd, header, sizeof header, 0);
    if (n < 0)
        return -1;
    struct bytes rest = bytes_of(header, (size_t)n), magic;
    uint64_t flags, code, duration;
    if (!bytes_take(&rest, FLAGS_AT, &magic) || memcmp(magic.at, MAGIC, FLAGS_AT) != 0 ||
        !bytes_take_uint(&rest, 1, &flags) || !bytes_take_uint(&rest, 1, &code) ||
        !bytes_take_uint(&rest, OUTCOME_SIZE - 1, &duration) ||
        !bytes_take_u32(&rest, ret_description_len) || *ret_description_len > FRAME_PAYLOAD_MAX) {
        errno = EBADMSG;
        return -1;
    }
    reader->status = (struct record_status){flags & FLAG_EXITED, flags & FLAG_TRUNCATED, (int)code,
                                            (int64_t)duration};
    return 0;
}

int record_refresh_status(struct record_reader *reader)
{
    uint32_t description_len;
    return read_header(reader, &description_len);
}

int record_open(const char *path, struct record_reader *ret)
{
    CLEANUP(record_close) struct record_reader reader = RECORD_READER_INIT;
    reader.output.payload_max = FRAME_PAYLOAD_MAX;
    reader.output.fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t len;
    auto_buf text = {0};
    if (reader.output.fd < 0 || read_header(&reader, &len) < 0 ||
        lseek(reader.output.fd, HEADER_SIZE, SEEK_SET) < 0 ||
        io_read_some(reader.output.fd, &text, len, NO_DEADLINE) < 0)
        return -1;
    reader.description = json_parse_object(buf_bytes(&text));
    if (!reader.description) {
        errno = EBADMSG;
        return -1;
    }
    *ret = reader;
    reader = RECORD_READER_INIT;
    return 0;
}

void record_close(struct record_reader *reader)
{
    json_decref(TAKE(reader->description));
    fd_drop(&reader->output.fd);
    frame_reader_free(&reader->output);
}

int record_read(struct record_reader *reader, struct frame *ret)
{
    int found;
    while ((found = frame_next(&reader->output, ret)) == 0) {
        ssize_t n = frame_fill(&reader->output, NO_DEADLINE);
        if (n <= 0)
            return (int)n;
    }
    return found;
}
