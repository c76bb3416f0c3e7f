#include "disk/reader.h"

#include <endian.h>
#include <inttypes.h>

#include "disk/qcow2.h"

/* QEMU's limit. */
#define COUNT_TABLE_CLUSTERS_MAX 128
/* The one header extension that does not change what the file means. */
#define EXTENSION_FEATURE_NAMES 0x6803f857

struct header {
    uint64_t l1_entries, count_table_clusters;
};

int qcow2_read(const struct qcow2_reader *reader, void *into, int64_t len, uint64_t offset,
               struct error *err)
{
    ssize_t n = pread(reader->file.fd, into, (size_t)len, (off_t)offset);
    if (n < 0)
        return fail_input(err, "it cannot be read: %m");
    return n == len ? 0 : fail_input(err, "it is cut short");
}

/* The header's cluster has been read whole, so its fixed fields are all there. */
static uint64_t field(struct bytes *in, size_t width)
{
    uint64_t value = 0;
    bytes_take_uint(in, width, &value);
    return value;
}

static bool has_plain_extensions(struct bytes in)
{
    uint32_t type, len;
    struct bytes skipped;
    while (bytes_take_u32(&in, &type) && bytes_take_u32(&in, &len) &&
           bytes_take(&in, roundup((size_t)len, 8), &skipped))
        if (type != EXTENSION_FEATURE_NAMES)
            return type == 0;
    return false;
}

static int read_header(struct qcow2_reader *reader, struct header *ret, struct error *err)
{
    auto_free uint8_t *cluster = must(malloc(CLUSTER));
    if (qcow2_read(reader, cluster, CLUSTER, 0, err) < 0)
        return -1;
    struct bytes in = bytes_of(cluster + 4, CLUSTER - 4), added;
    if (memcmp(cluster, QCOW2_MAGIC, 4) != 0 || field(&in, 4) != QCOW2_VERSION)
        return fail_input(err, "it is not a qcow2 file of version 3");
    uint64_t backing_offset = field(&in, 8), backing_len = field(&in, 4);
    if (backing_offset || backing_len)
        return fail_input(err, "its header names a backing file");
    uint64_t cluster_bits = field(&in, 4), size = field(&in, 8), encryption = field(&in, 4);
    ret->l1_entries = field(&in, 4);
    reader->l1_offset = field(&in, 8);
    reader->count_table_offset = field(&in, 8);
    ret->count_table_clusters = field(&in, 4);
    uint64_t snapshots = field(&in, 4), snapshots_offset = field(&in, 8);
    uint64_t incompatible = field(&in, 8), compatible = field(&in, 8), autoclear = field(&in, 8);
    uint64_t count_order = field(&in, 4), header_size = field(&in, 4);
    if (cluster_bits != CLUSTER_BITS || count_order != QCOW2_COUNT_ORDER || encryption ||
        snapshots || snapshots_offset || incompatible || compatible || autoclear ||
        header_size < QCOW2_HEADER_SIZE || header_size % 8 != 0 ||
        !bytes_take(&in, header_size - QCOW2_HEADER_SIZE, &added) || !bytes_are_zero(added) ||
        !has_plain_extensions(in))
        return fail_input(err, "its header asks for features that no layer has");
    if (size == 0 || size % 512 != 0 || size > QCOW2_SIZE_MAX ||
        ret->l1_entries != L1_ENTRIES(size) || ret->count_table_clusters == 0 ||
        ret->count_table_clusters > COUNT_TABLE_CLUSTERS_MAX ||
        reader->file_bytes > qcow2_file_size_max((int64_t)size))
        return fail_input(err, "its sizes do not fit together");
    reader->size = (int64_t)size;
    return 0;
}

/* Notes a part of the file in `used`, which has a bit for each cluster. */
static int claim(const struct qcow2_reader *reader, uint8_t *used, uint64_t offset, uint64_t len,
                 struct error *err)
{
    uint64_t file_bytes = (uint64_t)reader->file_bytes;
    if (offset % CLUSTER != 0 || offset > file_bytes || len > file_bytes - offset)
        return fail_input(err, "it has no cluster at byte %" PRIu64 ", and may be cut short",
                          offset);
    for (uint64_t i = offset / CLUSTER; i * CLUSTER < offset + len; i++) {
        if (isset(used, i))
            return fail_input(err, "it uses the cluster at byte %" PRIu64 " twice", i * CLUSTER);
        setbit(used, i);
    }
    return 0;
}

int qcow2_read_table(const struct qcow2_reader *reader, int64_t table, uint64_t ret[L2_ENTRIES],
                     struct error *err)
{
    if (qcow2_read(reader, ret, CLUSTER, reader->l1[table], err) < 0)
        return -1;
    int64_t on_disk = howmany(reader->size, CLUSTER) - table * L2_ENTRIES;
    for (int64_t i = 0; i < L2_ENTRIES; i++) {
        uint64_t entry = be64toh(ret[i]);
        if (entry & ~(ENTRY_COPIED | ENTRY_OFFSET | ENTRY_ZEROS) || (entry && i >= on_disk))
            return fail_input(err, "it has a compressed cluster or a malformed L2 table");
        ret[i] = entry & ENTRY_ZEROS ? ENTRY_ZEROS : entry & ENTRY_OFFSET;
    }
    return 0;
}

static int check_table(struct qcow2_reader *reader, uint8_t *used, int64_t table, struct error *err)
{
    uint64_t entry = be64toh(reader->l1[table]);
    reader->l1[table] = entry & ENTRY_OFFSET;
    if (entry & ~(ENTRY_COPIED | ENTRY_OFFSET))
        return fail_input(err, "its L1 table is malformed");
    if (!reader->l1[table])
        return 0;
    auto_free uint64_t *l2 = must(malloc(CLUSTER));
    if (claim(reader, used, reader->l1[table], CLUSTER, err) < 0 ||
        qcow2_read_table(reader, table, l2, err) < 0)
        return -1;
    for (int64_t i = 0; i < L2_ENTRIES; i++)
        if (l2[i] > ENTRY_ZEROS && claim(reader, used, l2[i], CLUSTER, err) < 0)
            return -1;
    return 0;
}

int qcow2_open(int fd, struct qcow2_reader *reader, struct error *err)
{
    *reader = (struct qcow2_reader){.file.fd = fd, .file_bytes = lseek(fd, 0, SEEK_END)};
    struct header header;
    if (reader->file_bytes < 0)
        return fail_internal(err, "measure a layer: %m");
    if (read_header(reader, &header, err) < 0)
        return -1;
    auto_free uint8_t *used = must(calloc((size_t)(reader->file_bytes / CLUSTER / NBBY + 1), 1));
    reader->l1 = must(calloc(header.l1_entries, 8));
    if (claim(reader, used, 0, CLUSTER, err) < 0 ||
        claim(reader, used, reader->count_table_offset, header.count_table_clusters * CLUSTER,
              err) < 0 ||
        claim(reader, used, reader->l1_offset, 8 * header.l1_entries, err) < 0 ||
        qcow2_read(reader, reader->l1, 8 * (int64_t)header.l1_entries, reader->l1_offset, err) < 0)
        return -1;
    for (int64_t table = 0; table < L1_ENTRIES(reader->size); table++)
        if (check_table(reader, used, table, err) < 0)
            return -1;
    return 0;
}

void qcow2_close(struct qcow2_reader *reader)
{
    free(TAKE(reader->l1));
}
