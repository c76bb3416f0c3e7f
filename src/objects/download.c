#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "disk/sparse.h"
#include "objects/format.h"
#include "objects/s3.h"
#include "objects/writer.h"

/* The first request reads this much of the object's end, which is all of a small one. */
#define TAIL_SIZE MIB
#define READERS_MAX 8
/* What one request reads. A failed one is repeated whole. */
#define RUN_MIN (2 * MIB)
#define RUN_MAX (32 * MIB)

struct download {
    struct bucket *bucket;
    const char *key;
    int fd;
    int64_t object_size; /* 0 until the first answer */
    char tag[S3_TAG_SIZE];
    struct buf tail;
    int64_t tail_wanted;
    struct packed_index index;
    int64_t run_bytes;
    /* The kernel takes one write to a file at a time, and lets the other writers spin. */
    pthread_mutex_t writing;

    pthread_mutex_t mutex; /* guards all below */
    const struct piece *next;
    bool has_failed;
    struct error err;
};

struct reader {
    struct download *download;
    const struct piece *first, *last; /* of its run */
    ZSTD_DCtx *zstd;
    struct buf stored, room;
};

struct content_range {
    int64_t first, last, total;
};

static int read_range(const struct s3_answer *answer, struct content_range *ret, struct error *err)
{
    /* A store may answer so if the range covers all. */
    if (answer->conn->parser.status_code == 200 && answer->left >= 0) {
        *ret = (struct content_range){0, answer->left - 1, answer->left};
        return 0;
    }
    const char *header = http_header(answer->conn, "content-range");
    const char *numbers = header ? text_after(header, "bytes ") : NULL;
    auto_free char *copy = must(strdup(numbers ? numbers : ""));
    char *rest = copy;
    const char *first = strsep(&rest, "-"), *last = strsep(&rest, "/");
    if (!rest || !text_to_int(first, 0, OBJECT_SIZE_MAX, &ret->first) ||
        !text_to_int(last, 0, OBJECT_SIZE_MAX, &ret->last) ||
        !text_to_int(rest, 0, OBJECT_SIZE_MAX, &ret->total))
        return fail_store(err, "it answered with no proper Content-Range");
    return 0;
}

/* Without this, an object that was stored anew meanwhile would pass for a damaged one. */
static int check_answer(const struct download *download, const struct s3_answer *answer,
                        int64_t first, int64_t end, struct error *err)
{
    struct content_range range;
    if (read_range(answer, &range, err) < 0)
        return -1;
    const char *tag = http_header(answer->conn, "etag");
    if (range.total != download->object_size ||
        (tag && *download->tag && strncmp(tag, download->tag, sizeof download->tag - 1) != 0))
        return fail_store(err, "the object changed while it was read");
    if (range.first != first || range.last != end - 1)
        return fail_store(err, "it answered with another range than was asked for");
    return 0;
}

static int receive_tail(void *context, struct s3_answer *answer, struct error *err)
{
    struct download *download = context;
    if (download->object_size == 0) {
        struct content_range range;
        if (read_range(answer, &range, err) < 0)
            return -1;
        const char *tag = http_header(answer->conn, "etag");
        TEXT_COPY(download->tag, tag ? tag : "");
        download->object_size = range.total;
    }
    int64_t end = download->object_size, len = MIN(download->tail_wanted, end);
    buf_clear(&download->tail);
    if (check_answer(download, answer, end - len, end, err) < 0)
        return -1;
    return s3_read(answer, (size_t)len, &download->tail, err);
}

static int get(struct download *download, const char *range, s3_receiver *receive, void *context,
               struct error *err)
{
    struct s3_request request = {
        .method = "GET",
        .key = download->key,
        .range = range,
        .patience_ms = S3_READ_PATIENCE_MS,
        .receive = receive,
        .context = context,
    };
    if (s3_call(download->bucket, &request, err) == 0)
        return 0;
    return err->status == 416 ? fail_damaged(err, "it is cut short") : -1;
}

static int get_tail(struct download *download, int64_t len, struct error *err)
{
    download->tail_wanted = len;
    return get(download, PATH("bytes=-%" PRId64, len), receive_tail, download, err);
}

static int get_index(struct download *download, struct error *err)
{
    if (get_tail(download, TAIL_SIZE, err) < 0)
        return -1;
    int64_t len = packed_index_measure(buf_bytes(&download->tail), download->object_size, err);
    if (len < 0 || (len > TAIL_SIZE && get_tail(download, len, err) < 0))
        return -1;
    return packed_index_read(buf_bytes(&download->tail), download->object_size, download->key,
                             &download->index, err);
}

static int64_t end_of(const struct piece *piece)
{
    return piece->stored_at + piece->stored_len;
}

static int write_in_turn(struct download *download, struct bytes data, off_t offset)
{
    HOLD(&download->writing);
    return sparse_write(download->fd, data, offset);
}

static int write_piece(struct reader *reader, const struct piece *piece, struct bytes stored,
                       struct error *err)
{
    struct download *download = reader->download;
    off_t offset = (off_t)piece->number * download->index.piece_size;
    struct bytes plain;
    if (piece_unpack(&download->index, piece, stored, reader->zstd, &reader->room, &plain, err) < 0)
        return -1;
    if (write_in_turn(download, plain, offset) < 0)
        return fail_internal(err, "write the file: %m");
    /* The disk works meanwhile, and leaves the caller's sync little to wait for. */
    sync_file_range(download->fd, offset, (off_t)plain.len, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static int receive_run(void *context, struct s3_answer *answer, struct error *err)
{
    struct reader *reader = context;
    if (check_answer(reader->download, answer, reader->first->stored_at, end_of(reader->last),
                     err) < 0)
        return -1;
    for (const struct piece *piece = reader->first; piece <= reader->last; piece++) {
        buf_clear(&reader->stored);
        if (s3_read(answer, piece->stored_len, &reader->stored, err) < 0 ||
            write_piece(reader, piece, buf_bytes(&reader->stored), err) < 0)
            return -1;
    }
    return 0;
}

static int get_run(struct reader *reader, struct error *err)
{
    struct download *download = reader->download;
    int64_t tail_at = download->object_size - (int64_t)download->tail.len;
    if (reader->first->stored_at < tail_at)
        return get(
            download,
            PATH("bytes=%" PRId64 "-%" PRId64, reader->first->stored_at, end_of(reader->last) - 1),
            receive_run, reader, err);
    for (const struct piece *piece = reader->first; piece <= reader->last; piece++) {
        const char *stored = download->tail.data + (piece->stored_at - tail_at);
        if (write_piece(reader, piece, bytes_of(stored, piece->stored_len), err) < 0)
            return -1;
    }
    return 0;
}

static bool claim_run(struct reader *reader)
{
    struct download *download = reader->download;
    const struct piece *end = download->index.pieces + download->index.count;
    HOLD(&download->mutex);
    if (download->has_failed || download->next == end)
        return false;
    reader->first = download->next;
    do
        reader->last = download->next++;
    while (download->next < end &&
           end_of(reader->last) - reader->first->stored_at < download->run_bytes);
    return true;
}

static void *read_runs(void *argument)
{
    struct download *download = argument;
    struct reader reader = {download, .zstd = must(ZSTD_createDCtx())};
    for (struct error err; claim_run(&reader);) {
        if (get_run(&reader, &err) == 0)
            continue;
        HOLD(&download->mutex);
        if (!download->has_failed)
            download->err = err;
        download->has_failed = true;
    }
    ZSTD_freeDCtx(reader.zstd);
    buf_free(&reader.stored);
    buf_free(&reader.room);
    return NULL;
}

static int get_pieces(struct download *download, struct error *err)
{
    download->next = download->index.pieces;
    download->run_bytes = MAX(RUN_MIN, MIN(download->object_size / READERS_MAX, RUN_MAX));
    int64_t readers = MIN(howmany(download->object_size, download->run_bytes), READERS_MAX);
    pthread_t others[READERS_MAX];
    int started = 0;
    while (started < readers - 1 && thread_start(read_runs, download, &others[started]) == 0)
        started++;
    read_runs(download);
    while (started > 0)
        pthread_join(others[--started], NULL);
    if (download->has_failed)
        *err = download->err;
    return download->has_failed ? -1 : 0;
}

static int fill_file(struct download *download, const char *checksum, int64_t max_bytes,
                     struct error *err)
{
    if (get_index(download, err) < 0)
        return -1;
    if (*checksum && !text_equal(checksum, download->index.checksum.hex))
        return fail_damaged(err, "it is not the object that was uploaded");
    if (download->index.file_size > max_bytes)
        return fail_damaged(err, "it unpacks to over %" PRId64 " bytes", max_bytes);
    if (ftruncate(download->fd, download->index.file_size) < 0)
        return fail_internal(err, "write the file: %m");
    return get_pieces(download, err);
}

int packed_download(struct bucket *bucket, const char *key, const char *checksum, int fd,
                    int64_t max_bytes, struct error *err)
{
    struct download download = {bucket, key, fd, .writing = PTHREAD_MUTEX_INITIALIZER,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    int result = fill_file(&download, checksum, max_bytes, err);
    buf_free(&download.tail);
    packed_index_free(&download.index);
    return result < 0 ? fail_context(err, "download %s", key) : 0;
}
