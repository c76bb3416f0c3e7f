/*
 * The layout is: header, table of reference counts, one block of counts, L1 table, each L2 table
 * before its clusters, and last the other blocks of counts.
 */
#include "disk/qcow2.h"

#include <endian.h>

#include "base/io.h"
#include "disk/format.h"
#include "disk/sparse.h"

#define COUNT_TABLE 1

int64_t qcow2_file_size_max(int64_t size)
{
    return size + size / 256 + 16 * MIB;
}

void qcow2_writer_free(struct qcow2_writer *writer)
{
    free(writer->l1);
    free(writer->l2);
}

int qcow2_begin(struct qcow2_writer *writer, int fd, int64_t size)
{
    if (size <= 0 || size % 512 != 0 || size > QCOW2_SIZE_MAX) {
        errno = EINVAL;
        return -1;
    }
    int64_t blocks_max = howmany(qcow2_file_size_max(size), COUNTS_PER_BLOCK * CLUSTER);
    int64_t count_block = COUNT_TABLE + howmany(8 * blocks_max, CLUSTER);
    *writer = (struct qcow2_writer){
        .fd = fd,
        .size = size,
        .clusters = count_block + 1 + howmany(8 * L1_ENTRIES(size), CLUSTER),
        .count_block = count_block,
        .table = -1,
        .l1 = must(calloc((size_t)L1_ENTRIES(size), 8)),
        .l2 = must(malloc(CLUSTER)),
    };
    return 0;
}

static uint64_t allocate(struct qcow2_writer *writer)
{
    return (uint64_t)(writer->clusters++ * CLUSTER);
}

static int write_table(const struct qcow2_writer *writer)
{
    if (writer->table < 0)
        return 0;
    uint64_t at = be64toh(writer->l1[writer->table]) & ENTRY_OFFSET;
    return sparse_write(writer->fd, bytes_of(writer->l2, CLUSTER), (off_t)at);
}

static uint64_t *entry_for(struct qcow2_writer *writer, int64_t index)
{
    if (index / L2_ENTRIES != writer->table) {
        if (write_table(writer) < 0)
            return NULL;
        writer->table = index / L2_ENTRIES;
        writer->l1[writer->table] = htobe64(allocate(writer) | ENTRY_COPIED);
        memset(writer->l2, 0, CLUSTER);
    }
    return &writer->l2[index % L2_ENTRIES];
}

off_t qcow2_add(struct qcow2_writer *writer, int64_t index)
{
    uint64_t *entry = entry_for(writer, index);
    if (!entry)
        return -1;
    uint64_t at = allocate(writer);
    *entry = htobe64(at | ENTRY_COPIED);
    return (off_t)at;
}

int qcow2_add_zeros(struct qcow2_writer *writer, int64_t index)
{
    uint64_t *entry = entry_for(writer, index);
    if (!entry)
        return -1;
    *entry = htobe64(ENTRY_ZEROS);
    return 0;
}

static int write_counts(struct qcow2_writer *writer)
{
    /* The blocks count themselves too. */
    auto_buf table = {0};
    int64_t second_block = writer->clusters;
    buf_add_uint(&table, 8, (uint64_t)(writer->count_block * CLUSTER));
    for (int64_t blocks = 1; blocks * COUNTS_PER_BLOCK < writer->clusters; blocks++)
        buf_add_uint(&table, 8, allocate(writer));

    auto_buf ones = {0};
    for (int64_t i = 0; i < MIN(writer->clusters, COUNTS_PER_BLOCK); i++)
        buf_add_uint(&ones, 2, 1);
    for (int64_t i = 0; i * COUNTS_PER_BLOCK < writer->clusters; i++) {
        int64_t counted = MIN(writer->clusters - i * COUNTS_PER_BLOCK, COUNTS_PER_BLOCK);
        int64_t block = i == 0 ? writer->count_block : second_block + i - 1;
        if (io_write_at(writer->fd, bytes_of(ones.data, 2 * (size_t)counted), block * CLUSTER) < 0)
            return -1;
    }
    return io_write_at(writer->fd, buf_bytes(&table), COUNT_TABLE * CLUSTER);
}

static int write_header(const struct qcow2_writer *writer, int64_t l1_offset)
{
    auto_buf header = {0};
    buf_add_text(&header, QCOW2_MAGIC);
    buf_add_uint(&header, 4, QCOW2_VERSION);
    buf_add_uint(&header, 8, 0); /* backing file name: offset, */
    buf_add_uint(&header, 4, 0); /* and length */
    buf_add_uint(&header, 4, CLUSTER_BITS);
    buf_add_uint(&header, 8, (uint64_t)writer->size);
    buf_add_uint(&header, 4, 0); /* encryption */
    buf_add_uint(&header, 4, (uint64_t)L1_ENTRIES(writer->size));
    buf_add_uint(&header, 8, (uint64_t)l1_offset);
    buf_add_uint(&header, 8, COUNT_TABLE * CLUSTER);
    buf_add_uint(&header, 4, (uint64_t)(writer->count_block - COUNT_TABLE)); /* its clusters */
    buf_add_uint(&header, 4, 0); /* internal snapshots: count, */
    buf_add_uint(&header, 8, 0); /* and offset */
    for (int features = 0; features < 3; features++)
        buf_add_uint(&header, 8, 0);
    buf_add_uint(&header, 4, QCOW2_COUNT_ORDER);
    buf_add_uint(&header, 4, QCOW2_HEADER_SIZE);
    return io_write_at(writer->fd, buf_bytes(&header), 0);
}

int qcow2_finish(struct qcow2_writer *writer)
{
    int64_t l1_offset = (writer->count_block + 1) * CLUSTER;
    struct bytes l1 = bytes_of(writer->l1, 8 * (size_t)L1_ENTRIES(writer->size));
    if (write_table(writer) < 0 || sparse_write(writer->fd, l1, l1_offset) < 0 ||
        write_counts(writer) < 0 || write_header(writer, l1_offset) < 0)
        return -1;
    return ftruncate(writer->fd, writer->clusters * CLUSTER);
}

static int add_content(struct qcow2_writer *writer, int raw_fd)
{
    auto_free uint8_t *data = must(malloc(CLUSTER));
    for (off_t at = 0; at < writer->size; at += CLUSTER) {
        at = lseek(raw_fd, at, SEEK_DATA);
        if (at < 0)
            return errno == ENXIO ? 0 : -1;
        at -= at % CLUSTER;
        ssize_t n = at < writer->size ? pread(raw_fd, data, CLUSTER, at) : 0;
        if (n <= 0)
            return (int)n;
        if (bytes_are_zero(bytes_of(data, (size_t)n)))
            continue;
        off_t to = qcow2_add(writer, at / CLUSTER);
        if (to < 0 || io_write_at(writer->fd, bytes_of(data, (size_t)n), to) < 0)
            return -1;
    }
    return 0;
}

int qcow2_write(int fd, int64_t size, int raw_fd)
{
    auto_qcow2_writer writer = {0};
    if (qcow2_begin(&writer, fd, size) < 0 || (raw_fd >= 0 && add_content(&writer, raw_fd) < 0))
        return -1;
    return qcow2_finish(&writer);
}
