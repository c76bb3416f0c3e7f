#include "disk/volume.h"

#include <endian.h>
#include <fcntl.h>

#include "base/io.h"

/* Tables are held a page at a time, since a file system spreads over its whole disk. */
#define SLICE_ENTRIES (SPARSE_PAGE / 8)
#define SLICES_PER_TABLE (L2_ENTRIES / SLICE_ENTRIES)
#define SLICES_KEPT 4096
#define LAYERS_MAX UINT16_MAX

/* A part of the tables as the whole chain shows it. */
struct slice {
    struct slice *next;
    int64_t number;
    bool is_dirty;
    uint64_t entries[SLICE_ENTRIES]; /* an offset, ENTRY_ZEROS, or 0 if no layer has one */
    uint16_t owners[SLICE_ENTRIES];
};

/* What a request covers of one cluster. */
struct piece {
    struct slice *slice;
    size_t index, skip, len;
};

static struct qcow2_reader *top_of(const struct volume *volume)
{
    return &volume->stack.layers[volume->stack.count - 1];
}

static void begin_top(struct volume *volume)
{
    volume->clusters = volume->counted = howmany(top_of(volume)->file_bytes, CLUSTER);
}

int volume_open(const int *fds, size_t count, bool is_writable, struct volume *ret,
                struct error *err)
{
    *ret = (struct volume){.is_writable = is_writable};
    int result = stack_open(fds, count, &ret->stack, err);
    for (size_t i = 0; i < count; i++)
        ret->stack.layers[i].file.fd = fds[i];
    if (result < 0)
        return -1;
    ret->slices =
        must(calloc((size_t)howmany(ret->stack.size, SLICE_ENTRIES * CLUSTER), sizeof(void *)));
    begin_top(ret);
    return 0;
}

static void forget_slices(struct volume *volume)
{
    for (struct slice *slice; (slice = volume->loaded); free(slice)) {
        volume->loaded = slice->next;
        volume->slices[slice->number] = NULL;
    }
    volume->loaded_count = 0;
}

void volume_close(struct volume *volume)
{
    forget_slices(volume);
    free(volume->slices);
    for (size_t i = 0; i < volume->stack.count; i++)
        fd_drop(&volume->stack.layers[i].file.fd);
    stack_close(&volume->stack);
    *volume = (struct volume){0};
}

/* What lies beyond the end of the top is a hole that the next commit adds to it. */
static int read_padded(int fd, void *into, size_t len, uint64_t offset)
{
    for (size_t got = 0; got < len;) {
        ssize_t n = pread(fd, (char *)into + got, len - got, (off_t)(offset + got));
        if (n < 0)
            return -1;
        if (n == 0)
            memset((char *)into + got, 0, len - got);
        got = n == 0 ? len : got + (size_t)n;
    }
    return 0;
}

static uint64_t slice_offset(const struct qcow2_reader *layer, int64_t number)
{
    uint64_t table = layer->l1[number / SLICES_PER_TABLE];
    return table ? table + (uint64_t)(number % SLICES_PER_TABLE * SPARSE_PAGE) : 0;
}

static struct slice *load_slice(struct volume *volume, int64_t number)
{
    if (volume->loaded_count == SLICES_KEPT) {
        if (volume_commit(volume) < 0)
            return NULL;
        forget_slices(volume);
    }
    auto_free struct slice *slice = NEW(struct slice);
    for (size_t owner = 0; owner < volume->stack.count; owner++) {
        const struct qcow2_reader *layer = &volume->stack.layers[owner];
        uint64_t stored[SLICE_ENTRIES], at = slice_offset(layer, number);
        if (at && read_padded(layer->file.fd, stored, sizeof stored, at) < 0)
            return NULL;
        for (size_t i = 0; at && i < SLICE_ENTRIES; i++) {
            uint64_t entry = be64toh(stored[i]) & (ENTRY_OFFSET | ENTRY_ZEROS);
            if (!entry)
                continue;
            slice->entries[i] = entry & ENTRY_ZEROS ? ENTRY_ZEROS : entry;
            slice->owners[i] = (uint16_t)owner;
        }
    }
    slice->number = number;
    slice->next = volume->loaded;
    volume->loaded_count++;
    return volume->loaded = volume->slices[number] = TAKE(slice);
}

/* Takes the next piece off `range`. Returns 0 once that is empty. */
static int take_piece(struct volume *volume, struct extent *range, struct piece *ret)
{
    if (range->start < 0 || range->start > range->end || range->end > volume->stack.size) {
        errno = EINVAL;
        return -1;
    }
    if (range->start == range->end)
        return 0;
    int64_t cluster = range->start / CLUSTER, number = cluster / SLICE_ENTRIES;
    *ret = (struct piece){
        .slice = volume->slices[number] ? volume->slices[number] : load_slice(volume, number),
        .index = (size_t)(cluster % SLICE_ENTRIES),
        .skip = (size_t)(range->start % CLUSTER),
        .len = (size_t)(MIN(range->end, (cluster + 1) * CLUSTER) - range->start),
    };
    range->start += (off_t)ret->len;
    return ret->slice ? 1 : -1;
}

static uint64_t data_offset(const struct piece *piece)
{
    return piece->slice->entries[piece->index] & ENTRY_OFFSET;
}

static bool is_in_top(const struct volume *volume, const struct piece *piece)
{
    return data_offset(piece) && piece->slice->owners[piece->index] == volume->stack.count - 1;
}

static int read_piece(const struct volume *volume, const struct piece *piece, void *into)
{
    if (!data_offset(piece)) {
        memset(into, 0, piece->len);
        return 0;
    }
    return read_padded(volume->stack.layers[piece->slice->owners[piece->index]].file.fd, into,
                       piece->len, data_offset(piece) + piece->skip);
}

int volume_read(struct volume *volume, void *into, size_t len, int64_t offset)
{
    struct extent range = {offset, offset + (off_t)len};
    struct piece piece;
    int found;
    for (char *at = into; (found = take_piece(volume, &range, &piece)) > 0; at += piece.len)
        if (read_piece(volume, &piece, at) < 0)
            return -1;
    return found;
}

static int write_pointer(int fd, uint64_t value, uint64_t at)
{
    uint64_t encoded = htobe64(value);
    return io_write_at(fd, bytes_of(&encoded, sizeof encoded), (off_t)at);
}

static uint64_t count_pointer_offset(const struct volume *volume, int64_t cluster)
{
    return top_of(volume)->count_table_offset + 8 * (uint64_t)(cluster / COUNTS_PER_BLOCK);
}

/* Returns the offset of a cluster of zeros, or 0. The first of each span counts that span. */
static uint64_t allocate(struct volume *volume)
{
    if (volume->clusters % COUNTS_PER_BLOCK == 0) {
        if (write_pointer(top_of(volume)->file.fd, (uint64_t)(volume->clusters * CLUSTER),
                          count_pointer_offset(volume, volume->clusters)) < 0)
            return 0;
        volume->clusters++;
    }
    return (uint64_t)(volume->clusters++ * CLUSTER);
}

static int ensure_table(struct volume *volume, const struct piece *piece)
{
    uint64_t *table = &top_of(volume)->l1[piece->slice->number / SLICES_PER_TABLE];
    return *table || (*table = allocate(volume)) ? 0 : -1;
}

static void set_entry(const struct volume *volume, const struct piece *piece, uint64_t entry)
{
    piece->slice->entries[piece->index] = entry;
    piece->slice->owners[piece->index] = (uint16_t)(volume->stack.count - 1);
    piece->slice->is_dirty = true;
}

/* Gives the top a cluster of its own, with what lay below around the piece. */
static int copy_up(struct volume *volume, const struct piece *piece, const void *data)
{
    static uint8_t merged[CLUSTER];
    int fd = top_of(volume)->file.fd;
    struct bytes content = bytes_of(data, piece->len);
    size_t skip = piece->skip;
    if (piece->len < CLUSTER && data_offset(piece)) {
        if (read_piece(volume, &(struct piece){piece->slice, piece->index, 0, CLUSTER}, merged) < 0)
            return -1;
        memcpy(merged + skip, data, piece->len);
        content = bytes_of(merged, CLUSTER);
        skip = 0;
    }
    uint64_t at = ensure_table(volume, piece) < 0 ? 0 : allocate(volume);
    if (!at)
        return -1;
    if (sparse_write(fd, content, (off_t)(at + skip)) == 0) {
        set_entry(volume, piece, at);
        return 0;
    }
    /* Or writes that keep failing would make the file longer than any layer may be. */
    int cause = errno;
    volume->clusters -= ftruncate(fd, (off_t)at) == 0;
    errno = cause;
    return -1;
}

static int begin_change(struct volume *volume)
{
    errno = EROFS;
    return (volume->is_unsynced = volume->is_writable) ? 0 : -1;
}

int volume_write(struct volume *volume, struct bytes data, int64_t offset)
{
    struct extent range = {offset, offset + (off_t)data.len};
    struct piece piece;
    int found;
    for (const uint8_t *at = data.at; (found = take_piece(volume, &range, &piece)) > 0;
         at += piece.len)
        if (begin_change(volume) < 0 ||
            (is_in_top(volume, &piece)
                 ? io_write_at(top_of(volume)->file.fd, bytes_of(at, piece.len),
                               (off_t)(data_offset(&piece) + piece.skip))
                 : copy_up(volume, &piece, at)) < 0)
            return -1;
    return found;
}

static int clear_piece(struct volume *volume, const struct piece *piece)
{
    static uint8_t part[CLUSTER];
    int fd = top_of(volume)->file.fd;
    off_t at = (off_t)(data_offset(piece) + piece->skip);
    if (is_in_top(volume, piece)) {
        if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, (off_t)piece->len) == 0)
            return 0;
        return io_write_at(fd, bytes_of(memset(part, 0, piece->len), piece->len), at);
    }
    if (piece->len == CLUSTER) {
        if (ensure_table(volume, piece) < 0)
            return -1;
        set_entry(volume, piece, ENTRY_ZEROS);
        return 0;
    }
    if (read_piece(volume, piece, part) < 0)
        return -1;
    return bytes_are_zero(bytes_of(part, piece->len))
               ? 0
               : copy_up(volume, piece, memset(part, 0, piece->len));
}

int volume_clear(struct volume *volume, struct extent range)
{
    struct piece piece;
    int found;
    while ((found = take_piece(volume, &range, &piece)) > 0)
        if (data_offset(&piece) && (begin_change(volume) < 0 || clear_piece(volume, &piece) < 0))
            return -1;
    return found;
}

/* Nothing of ours reads these counts. They keep the file whole for other tools. */
static int count_new_clusters(struct volume *volume)
{
    int fd = top_of(volume)->file.fd;
    while (volume->counted < volume->clusters) {
        int64_t first = volume->counted % COUNTS_PER_BLOCK;
        int64_t count = MIN(volume->clusters - volume->counted, COUNTS_PER_BLOCK - first);
        auto_buf ones = {0};
        for (int64_t i = 0; i < count; i++)
            buf_add_uint(&ones, 2, 1);
        uint64_t block = 0;
        if (read_padded(fd, &block, 8, count_pointer_offset(volume, volume->counted)) < 0 ||
            io_write_at(fd, buf_bytes(&ones), (off_t)be64toh(block) + 2 * first) < 0)
            return -1;
        volume->counted += count;
    }
    return 0;
}

static int store_slice(const struct volume *volume, struct slice *slice)
{
    const struct qcow2_reader *top = top_of(volume);
    int64_t table = slice->number / SLICES_PER_TABLE;
    uint64_t stored[SLICE_ENTRIES];
    for (size_t i = 0; i < SLICE_ENTRIES; i++) {
        uint64_t entry = slice->owners[i] == volume->stack.count - 1 ? slice->entries[i] : 0;
        stored[i] = htobe64(entry > ENTRY_ZEROS ? entry | ENTRY_COPIED : entry);
    }
    if (io_write_at(top->file.fd, bytes_of(stored, sizeof stored),
                    (off_t)slice_offset(top, slice->number)) < 0 ||
        write_pointer(top->file.fd, top->l1[table] | ENTRY_COPIED,
                      top->l1_offset + 8 * (uint64_t)table) < 0)
        return -1;
    slice->is_dirty = false;
    return 0;
}

int volume_commit(struct volume *volume)
{
    if (!volume->is_unsynced)
        return 0;
    int fd = top_of(volume)->file.fd;
    bool has_grown = volume->counted < volume->clusters, has_new_tables = false;
    if ((has_grown &&
         (ftruncate(fd, volume->clusters * CLUSTER) < 0 || count_new_clusters(volume) < 0)) ||
        fdatasync(fd) < 0)
        return -1;
    for (struct slice *slice = volume->loaded; slice; slice = slice->next) {
        has_new_tables |= slice->is_dirty;
        if (slice->is_dirty && store_slice(volume, slice) < 0)
            return -1;
    }
    if (has_new_tables && fdatasync(fd) < 0)
        return -1;
    volume->is_unsynced = false;
    return 0;
}

int volume_cover(struct volume *volume, int top, int reader, struct error *err)
{
    auto_fd new_fd = top;
    auto_fd old_fd = reader;
    struct stack *stack = &volume->stack;
    CLEANUP(qcow2_close) struct qcow2_reader layer = {0};
    if (volume_commit(volume) < 0)
        return fail_internal(err, "write out a layer: %m");
    if (qcow2_open(new_fd, &layer, err) < 0)
        return -1;
    if (layer.size != stack->size || !volume->is_writable || stack->count == LAYERS_MAX)
        return fail_internal(err, "the new layer does not fit on this disk");
    fd_drop(&top_of(volume)->file.fd);
    top_of(volume)->file.fd = fd_take(&old_fd);
    stack->layers = must(reallocarray(stack->layers, ++stack->count, sizeof layer));
    *top_of(volume) = layer;
    layer.l1 = NULL;
    fd_take(&new_fd);
    begin_top(volume);
    return 0;
}
