/* The layout is: header, reference count table, one block of counts, L1 table, then the rest. */
#include "disk/qcow2.h"

#include <endian.h>

#include "base/io.h"

#define CLUSTER_BITS 16
#define CLUSTER (INT64_C(1) << CLUSTER_BITS)
#define L2_ENTRIES (CLUSTER / 8)
#define COUNTS_PER_BLOCK (CLUSTER / 2)
/* Marks a table entry whose cluster has one reference, and so may be written in place. */
#define COPIED (UINT64_C(1) << 63)

enum {
    HEADER,
    COUNT_TABLE,
    COUNT_BLOCK,
    L1_TABLE
};

struct writer {
    int fd;
    int64_t clusters;
    uint64_t *l1;
};

static int write_entry(int fd, uint64_t table, int64_t index, uint64_t value)
{
    uint64_t encoded = htobe64(value);
    return io_write_at(fd, bytes_of(&encoded, sizeof encoded), (off_t)table + 8 * index);
}

static uint64_t allocate(struct writer *writer)
{
    return (uint64_t)(writer->clusters++ * CLUSTER);
}

static int add_cluster(struct writer *writer, int64_t index, struct bytes data)
{
    uint64_t *l2 = &writer->l1[index / L2_ENTRIES];
    if (!*l2) {
        *l2 = allocate(writer);
        if (write_entry(writer->fd, L1_TABLE * CLUSTER, index / L2_ENTRIES, *l2 | COPIED) < 0)
            return -1;
    }
    uint64_t at = allocate(writer);
    if (write_entry(writer->fd, *l2, index % L2_ENTRIES, at | COPIED) < 0)
        return -1;
    return io_write_at(writer->fd, data, (off_t)at);
}

static int add_content(struct writer *writer, int raw_fd, int64_t size)
{
    auto_free uint8_t *data = must(malloc(CLUSTER));
    for (off_t at = 0; at < size; at += CLUSTER) {
        at = lseek(raw_fd, at, SEEK_DATA);
        if (at < 0)
            return errno == ENXIO ? 0 : -1;
        at -= at % CLUSTER;
        ssize_t n = at < size ? pread(raw_fd, data, CLUSTER, at) : 0;
        if (n <= 0)
            return (int)n;
        bool zeros = data[0] == 0 && memcmp(data, data + 1, (size_t)n - 1) == 0;
        if (!zeros && add_cluster(writer, at / CLUSTER, bytes_of(data, (size_t)n)) < 0)
            return -1;
    }
    return 0;
}

static int write_header(int fd, int64_t size, int64_t l1_entries)
{
    auto_buf header = {0};
    buf_add_text(&header, "QFI\xfb");
    buf_add_uint(&header, 4, 3); /* version */
    buf_add_uint(&header, 8, 0); /* backing file name: offset, */
    buf_add_uint(&header, 4, 0); /* and length */
    buf_add_uint(&header, 4, CLUSTER_BITS);
    buf_add_uint(&header, 8, (uint64_t)size);
    buf_add_uint(&header, 4, 0); /* encryption */
    buf_add_uint(&header, 4, (uint64_t)l1_entries);
    buf_add_uint(&header, 8, L1_TABLE * CLUSTER);
    buf_add_uint(&header, 8, COUNT_TABLE * CLUSTER);
    buf_add_uint(&header, 4, 1); /* clusters in that table */
    buf_add_uint(&header, 4, 0); /* internal snapshots: count, */
    buf_add_uint(&header, 8, 0); /* and offset */
    for (int features = 0; features < 3; features++)
        buf_add_uint(&header, 8, 0);
    buf_add_uint(&header, 4, 4); /* a count has 2^4 bits */
    buf_add_uint(&header, 4, header.len + 4);
    return io_write_at(fd, buf_bytes(&header), HEADER * CLUSTER);
}

static int write_counts(const struct writer *writer)
{
    if (writer->clusters > COUNTS_PER_BLOCK) {
        errno = EFBIG;
        return -1;
    }
    auto_buf counts = {0};
    for (int64_t i = 0; i < writer->clusters; i++)
        buf_add_uint(&counts, 2, 1);
    if (write_entry(writer->fd, COUNT_TABLE * CLUSTER, 0, COUNT_BLOCK * CLUSTER) < 0)
        return -1;
    return io_write_at(writer->fd, buf_bytes(&counts), COUNT_BLOCK * CLUSTER);
}

int qcow2_write(int fd, int64_t size, int raw_fd)
{
    int64_t l1_entries = howmany(size, L2_ENTRIES * CLUSTER);
    if (size <= 0 || size % 512 != 0 || size > QCOW2_SIZE_MAX) {
        errno = EINVAL;
        return -1;
    }
    auto_free uint64_t *l1 = must(calloc((size_t)l1_entries, sizeof(uint64_t)));
    struct writer writer = {
        .fd = fd, .clusters = L1_TABLE + howmany(8 * l1_entries, CLUSTER), .l1 = l1};
    if ((raw_fd >= 0 && add_content(&writer, raw_fd, size) < 0) || write_counts(&writer) < 0 ||
        write_header(fd, size, l1_entries) < 0)
        return -1;
    return ftruncate(fd, writer.clusters * CLUSTER);
}

int64_t qcow2_file_size_max(int64_t size)
{
    return size + size / 256 + 16 * MIB;
}
