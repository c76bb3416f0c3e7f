#include <sys/stat.h>

#include "disk/sparse.h"
#include "objects/format.h"
#include "objects/writer.h"

static void zstd_drop(ZSTD_CCtx **zstd)
{
    ZSTD_freeCCtx(*zstd);
}

static int read_at(int fd, size_t len, off_t offset, struct buf *into, struct error *err)
{
    buf_clear(into);
    while (into->len < len) {
        size_t left = len - into->len;
        ssize_t n = pread(fd, buf_reserve(into, left), left, offset + (off_t)into->len);
        if (n <= 0)
            return n < 0 ? fail_internal(err, "read the file: %m")
                         : fail_internal(err, "the file shrank while it was read");
        buf_grew(into, (size_t)n);
    }
    return 0;
}

/* Returns how many bytes they take. */
static int64_t add_pieces(struct object_writer *writer, int fd, struct packed_index *index,
                          struct error *err)
{
    CLEANUP(zstd_drop) ZSTD_CCtx *zstd = must(ZSTD_createCCtx());
    auto_buf plain = {0};
    auto_buf room = {0};
    struct sparse_file file = {.fd = fd};
    struct extent rest = {0, index->file_size}, data;
    int64_t total = 0;
    int found;
    while ((found = sparse_find(&file, rest, &data)) > 0) {
        uint32_t number = (uint32_t)(data.start / index->piece_size);
        off_t offset = (off_t)number * index->piece_size;
        rest.start = offset + index->piece_size;
        if (read_at(fd, piece_len(index, number), offset, &plain, err) < 0)
            return -1;
        if (bytes_are_zero(buf_bytes(&plain)))
            continue;
        struct bytes stored = piece_pack(index, number, buf_bytes(&plain), zstd, &room);
        if (object_writer_add(writer, stored, err) < 0)
            return -1;
        total += (int64_t)stored.len;
    }
    return found < 0 ? fail_internal(err, "find the file's data: %m") : total;
}

static int upload(struct bucket *bucket, const char *key, int fd, int64_t *ret_stored_bytes,
                  struct digest *ret_checksum, struct error *err)
{
    struct stat status;
    auto_packed_index index = {0};
    if (fstat(fd, &status) < 0)
        return fail_internal(err, "read the file: %m");
    if (packed_index_begin(status.st_size, &index, err) < 0)
        return -1;
    auto_object_writer writer = object_writer_new(bucket, key, packed_size_max(&index));
    int64_t pieces_len = add_pieces(writer, fd, &index, err);
    if (pieces_len < 0)
        return -1;
    auto_buf tail = {0};
    packed_index_write(&index, key, &tail);
    if (object_writer_add(writer, buf_bytes(&tail), err) < 0 ||
        object_writer_finish(writer, err) < 0)
        return -1;
    *ret_stored_bytes = pieces_len + (int64_t)tail.len;
    *ret_checksum = index.checksum;
    return 0;
}

int packed_upload(struct bucket *bucket, const char *key, int fd, int64_t *ret_stored_bytes,
                  struct digest *ret_checksum, struct error *err)
{
    return upload(bucket, key, fd, ret_stored_bytes, ret_checksum, err) < 0
               ? fail_context(err, "upload %s", key)
               : 0;
}
