#include "disk/archive.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>

#include "base/io.h"
#include "disk/compression.h"
#include "disk/hash.h"
#include "disk/qcow2.h"

#define MAGIC "SANDLOT-SNAPSHOT"
#define LAST_CLUSTER UINT64_MAX
#define DIGEST_DIGITS (sizeof(struct digest) - 1)

/* The archive's content, in either direction. */
struct stream {
    int fd;
    struct error *err;
    struct hash hash;
    struct compressor *compressor;
    struct decompressor *decompressor;
    uint8_t packed[CLUSTER], block[CLUSTER];
};

static struct stream *stream_new(int fd, struct error *err)
{
    struct stream *stream = NEW(struct stream);
    stream->fd = fd;
    stream->err = err;
    stream->hash = hash_begin();
    return stream;
}

static void stream_free(struct stream **stream)
{
    hash_free(&(*stream)->hash);
    compressor_free(&(*stream)->compressor);
    decompressor_free(&(*stream)->decompressor);
    free(*stream);
}

static int write_packed(void *context, struct bytes data, struct error *err)
{
    struct stream *out = context;
    if (io_write_all(out->fd, data, NO_DEADLINE) < 0)
        return fail_internal(err, "write the archive: %m");
    return 0;
}

static int put(struct stream *out, struct bytes data)
{
    hash_add(&out->hash, data);
    return compressor_add(out->compressor, data, out->err);
}

static int put_number(struct stream *out, size_t width, uint64_t value)
{
    uint64_t encoded = htobe64(value);
    return put(out, bytes_of((uint8_t *)&encoded + sizeof encoded - width, width));
}

static int put_image(struct stream *out, int fd)
{
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0)
        return fail_internal(out->err, "measure the image: %m");
    if (put_number(out, 8, (uint64_t)size) < 0)
        return -1;
    for (off_t at = 0; at < size; at += CLUSTER) {
        size_t len = (size_t)MIN(CLUSTER, size - at);
        if (pread(fd, out->block, len, at) != (ssize_t)len)
            return fail_internal(out->err, "the image cannot be read");
        if (put(out, bytes_of(out->block, len)) < 0)
            return -1;
    }
    return 0;
}

static int put_cluster(void *context, int64_t index, struct qcow2_reader *layer, off_t offset,
                       struct error *err)
{
    struct stream *out = context;
    struct bytes data = bytes_of(out->block, CLUSTER);
    if (layer && qcow2_read(layer, out->block, CLUSTER, (uint64_t)offset, err) < 0)
        return -1;
    if (!layer || bytes_are_zero(data))
        return 0;
    return put_number(out, 8, (uint64_t)index) < 0 ? -1 : put(out, data);
}

int archive_write(int to_fd, struct bytes manifest, int image_fd, struct stack *disk,
                  struct error *err)
{
    CLEANUP(stream_free) struct stream *out = stream_new(to_fd, err);
    out->compressor = compressor_new(COMPRESSION_USUAL, write_packed, out);
    if (put(out, bytes_of_text(MAGIC)) < 0 || put_number(out, 4, ARCHIVE_VERSION) < 0 ||
        put_number(out, 4, manifest.len) < 0 || put(out, manifest) < 0 ||
        put_number(out, 8, (uint64_t)disk->size) < 0 || put_image(out, image_fd) < 0 ||
        stack_walk(disk, put_cluster, out, err) < 0 || put_number(out, 8, LAST_CLUSTER) < 0)
        return -1;
    struct digest digest = hash_end(&out->hash);
    if (compressor_add(out->compressor, bytes_of(digest.hex, DIGEST_DIGITS), err) < 0)
        return -1;
    return compressor_finish(out->compressor, err);
}

static int read_packed(void *context, struct bytes *ret, struct error *err)
{
    struct stream *in = context;
    ssize_t n = io_wait(in->fd, POLLIN, NO_DEADLINE) < 0 ? -1 : read(in->fd, in->packed, CLUSTER);
    if (n < 0)
        return fail_internal(err, "read the archive: %m");
    *ret = bytes_of(in->packed, (size_t)n);
    return n > 0;
}

static int take_unhashed(struct stream *in, void *into, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = decompressor_read(in->decompressor, (char *)into + done, len - done, in->err);
        if (n <= 0)
            return n < 0 ? -1 : fail_input(in->err, "it is cut short");
        done += (size_t)n;
    }
    return 0;
}

static int take(struct stream *in, void *into, size_t len)
{
    if (take_unhashed(in, into, len) < 0)
        return -1;
    hash_add(&in->hash, bytes_of(into, len));
    return 0;
}

static int take_number(struct stream *in, size_t width, uint64_t *ret)
{
    uint64_t encoded = 0;
    if (take(in, (uint8_t *)&encoded + sizeof encoded - width, width) < 0)
        return -1;
    *ret = be64toh(encoded);
    return 0;
}

static int take_version(struct stream *in)
{
    uint64_t version;
    if (take(in, in->block, strlen(MAGIC)) < 0 || take_number(in, 4, &version) < 0)
        return -1;
    if (memcmp(in->block, MAGIC, strlen(MAGIC)) != 0)
        return fail_input(in->err, "it is not an export of Sandlot's");
    if (version != ARCHIVE_VERSION)
        return fail_input(in->err, "its format has version %" PRIu64 ", and this release reads %d",
                          version, ARCHIVE_VERSION);
    return 0;
}

/* A length of `width` bytes, and then that many. */
static int take_file(struct stream *in, size_t width, int64_t max, const char *excess, int fd)
{
    uint64_t size;
    if (take_number(in, width, &size) < 0)
        return -1;
    if (size > (uint64_t)max)
        return fail_input(in->err, "%s", excess);
    for (uint64_t at = 0; at < size; at += CLUSTER) {
        size_t len = MIN(CLUSTER, size - at);
        if (take(in, in->block, len) < 0)
            return -1;
        if (io_write_at(fd, bytes_of(in->block, len), (off_t)at) < 0)
            return fail_internal(in->err, "write a part of the archive: %m");
    }
    return 0;
}

static int take_clusters(struct stream *in, int64_t size, int64_t bytes_max, int fd)
{
    auto_qcow2_writer writer = {0};
    if (qcow2_begin(&writer, fd, size) < 0)
        return fail_input(in->err, "no disk can have %" PRId64 " bytes", size);
    for (uint64_t index, least = 0;; least = index + 1) {
        if (take_number(in, 8, &index) < 0)
            return -1;
        if (index == LAST_CLUSTER)
            return qcow2_finish(&writer) < 0 ? fail_internal(in->err, "write the layer: %m") : 0;
        if (index < least || index >= (uint64_t)howmany(size, CLUSTER))
            return fail_input(in->err, "its disk's parts are out of order, or past its end");
        if (writer.clusters * CLUSTER > bytes_max)
            return fail_input(in->err, ARCHIVE_TOO_FULL);
        if (take(in, in->block, CLUSTER) < 0)
            return -1;
        off_t at = qcow2_add(&writer, (int64_t)index);
        if (at < 0 || sparse_write(fd, bytes_of(in->block, CLUSTER), at) < 0)
            return fail_internal(in->err, "write the layer: %m");
    }
}

static int take_end(struct stream *in)
{
    struct digest digest = hash_end(&in->hash);
    if (take_unhashed(in, in->block, DIGEST_DIGITS) < 0)
        return -1;
    if (memcmp(in->block, digest.hex, DIGEST_DIGITS) != 0)
        return fail_input(in->err, "its checksum is wrong");
    ssize_t more = decompressor_read(in->decompressor, in->block, 1, in->err);
    return more > 0 ? fail_input(in->err, "something follows its end") : (int)more;
}

int64_t archive_read(int from_fd, const struct archive_limits *limits,
                     const struct archive_parts *parts, struct error *err)
{
    CLEANUP(stream_free) struct stream *in = stream_new(from_fd, err);
    in->decompressor = decompressor_new("export", ONE_FRAME, read_packed, in);
    uint64_t size;
    if (take_version(in) < 0 ||
        take_file(in, 4, ARCHIVE_MANIFEST_MAX, "its manifest is too long", parts->manifest_fd) <
            0 ||
        take_number(in, 8, &size) < 0)
        return -1;
    if (size > (uint64_t)limits->disk_size)
        return fail_input(err, "its disk of %" PRIu64 " MB is larger than disk-size", size / MIB);
    if (take_file(in, 8, limits->image_bytes, "its image is larger than image-size-limit",
                  parts->image_fd) < 0 ||
        take_clusters(in, (int64_t)size, limits->layer_bytes, parts->layer_fd) < 0 ||
        take_end(in) < 0)
        return -1;
    return (int64_t)size;
}
