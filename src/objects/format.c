#include "objects/format.h"

#include <inttypes.h>
#include <openssl/sha.h>

#include "base/encoding.h"
#include "disk/compression.h"

#define MAGIC "SLPACKED"
#define VERSION 1
#define ENTRY_SIZE (8 + PACKED_CHECKSUM_SIZE)
#define SUMMARY_SIZE 16

/* What a reader takes. They bound its memory, and allow a file of 16 TiB. */
#define PIECE_SIZE_MAX (16 * MIB)
#define PIECES_MAX (1 << 20)

/* Small enough to stay in a core's cache from the socket to the file. */
#define PIECE_SIZE_USUAL MIB
/* Compression that saves under this part of a piece is not worth undoing. */
#define LEAST_SAVING 16

struct footer {
    uint64_t file_size;
    uint32_t piece_size, count;
    struct bytes checksum;
};

void packed_index_free(struct packed_index *index)
{
    free(TAKE(index->pieces));
}

static int64_t piece_places(const struct packed_index *index)
{
    return howmany(index->file_size, index->piece_size);
}

int packed_index_begin(int64_t file_size, struct packed_index *ret, struct error *err)
{
    if (file_size > PIECES_MAX * PIECE_SIZE_MAX)
        return fail_input(err, "a file of over 16 TiB cannot be stored");
    *ret = (struct packed_index){.file_size = file_size, .piece_size = PIECE_SIZE_USUAL};
    while (piece_places(ret) > PIECES_MAX)
        ret->piece_size *= 2;
    ret->pieces = must(calloc((size_t)piece_places(ret) + 1, sizeof *ret->pieces));
    return 0;
}

int64_t packed_size_max(const struct packed_index *index)
{
    return index->file_size + piece_places(index) * ENTRY_SIZE + PACKED_FOOTER_SIZE;
}

size_t piece_len(const struct packed_index *index, uint32_t number)
{
    return (size_t)MIN(index->piece_size, index->file_size - (int64_t)number * index->piece_size);
}

struct bytes piece_pack(struct packed_index *index, uint32_t number, struct bytes plain,
                        ZSTD_CCtx *zstd, struct buf *room)
{
    size_t capacity = ZSTD_compressBound(plain.len);
    char *to = buf_reserve(room, capacity);
    size_t len = ZSTD_compressCCtx(zstd, to, capacity, plain.at, plain.len, COMPRESSION_FAST);
    bool is_worth_it = !ZSTD_isError(len) && len < plain.len - plain.len / LEAST_SAVING;
    struct bytes stored = is_worth_it ? bytes_of(to, len) : plain;

    struct piece *piece = &index->pieces[index->count++];
    *piece = (struct piece){.number = number, .stored_len = (uint32_t)stored.len};
    must(SHA256(stored.at, stored.len, piece->checksum));
    return stored;
}

static void checksum_index(const char *key, struct bytes covered, uint8_t ret[PACKED_CHECKSUM_SIZE])
{
    auto_buf whole = {0};
    buf_add_terminated(&whole, key);
    buf_add(&whole, covered.at, covered.len);
    must(SHA256((const uint8_t *)whole.data, whole.len, ret));
}

void packed_index_write(struct packed_index *index, const char *key, struct buf *out)
{
    size_t start = out->len;
    for (const struct piece *piece = index->pieces; piece < index->pieces + index->count; piece++) {
        buf_add_uint(out, 4, piece->number);
        buf_add_uint(out, 4, piece->stored_len);
        buf_add(out, piece->checksum, sizeof piece->checksum);
    }
    buf_add_uint(out, 8, (uint64_t)index->file_size);
    buf_add_uint(out, 4, index->piece_size);
    buf_add_uint(out, 4, index->count);
    uint8_t checksum[PACKED_CHECKSUM_SIZE];
    checksum_index(key, bytes_of(out->data + start, out->len - start), checksum);
    hex_encode(bytes_of(checksum, sizeof checksum), index->checksum.hex);
    buf_add(out, checksum, sizeof checksum);
    buf_add_uint(out, 4, VERSION);
    buf_add_text(out, MAGIC);
}

/* Drops all but the last `len` bytes. */
static bool keep_last(struct bytes *in, size_t len)
{
    struct bytes dropped;
    return in->len >= len && bytes_take(in, in->len - len, &dropped);
}

static int64_t read_footer(struct bytes tail, int64_t object_size, struct footer *ret,
                           struct error *err)
{
    uint32_t version;
    if (!keep_last(&tail, PACKED_FOOTER_SIZE) || !bytes_take_uint(&tail, 8, &ret->file_size) ||
        !bytes_take_u32(&tail, &ret->piece_size) || !bytes_take_u32(&tail, &ret->count) ||
        !bytes_take(&tail, PACKED_CHECKSUM_SIZE, &ret->checksum) ||
        !bytes_take_u32(&tail, &version) || memcmp(tail.at, MAGIC, strlen(MAGIC)) != 0)
        return fail_damaged(err, "it is cut short, or was not stored by Sandlot");
    if (version != VERSION)
        return fail_damaged(err, "it has format %" PRIu32 ", which needs a later Sandlot", version);
    int64_t len = (int64_t)ret->count * ENTRY_SIZE + PACKED_FOOTER_SIZE;
    if (ret->piece_size == 0 || ret->piece_size > PIECE_SIZE_MAX || ret->count > PIECES_MAX ||
        ret->file_size > (uint64_t)PIECES_MAX * ret->piece_size || len > object_size)
        return fail_damaged(err, "its footer is malformed");
    return len;
}

int64_t packed_index_measure(struct bytes tail, int64_t object_size, struct error *err)
{
    struct footer footer;
    return read_footer(tail, object_size, &footer, err);
}

/* Returns where the pieces end, or -1 if they make no sense. */
static int64_t read_entries(struct bytes entries, struct packed_index *index)
{
    int64_t at = 0, least_number = 0;
    for (struct piece *piece = index->pieces; piece < index->pieces + index->count; piece++) {
        struct bytes checksum;
        if (!bytes_take_u32(&entries, &piece->number) ||
            !bytes_take_u32(&entries, &piece->stored_len) ||
            !bytes_take(&entries, sizeof piece->checksum, &checksum) ||
            piece->number < least_number || piece->number >= piece_places(index) ||
            piece->stored_len == 0 || piece->stored_len > piece_len(index, piece->number))
            return -1;
        memcpy(piece->checksum, checksum.at, checksum.len);
        piece->stored_at = at;
        at += piece->stored_len;
        least_number = piece->number + 1;
    }
    return at;
}

int packed_index_read(struct bytes tail, int64_t object_size, const char *key,
                      struct packed_index *ret, struct error *err)
{
    struct footer footer;
    int64_t len = read_footer(tail, object_size, &footer, err);
    if (len < 0)
        return -1;
    struct bytes covered;
    if (!keep_last(&tail, (size_t)len) ||
        !bytes_take(&tail, (size_t)footer.count * ENTRY_SIZE + SUMMARY_SIZE, &covered))
        return fail_damaged(err, "its index is cut short");
    uint8_t checksum[PACKED_CHECKSUM_SIZE];
    checksum_index(key, covered, checksum);
    if (memcmp(checksum, footer.checksum.at, sizeof checksum) != 0)
        return fail_damaged(err, "its index is damaged, or is that of another object");

    *ret = (struct packed_index){(int64_t)footer.file_size, footer.piece_size, footer.count,
                                 must(calloc(footer.count + 1, sizeof *ret->pieces))};
    hex_encode(footer.checksum, ret->checksum.hex);
    if (read_entries(covered, ret) == object_size - len)
        return 0;
    packed_index_free(ret);
    return fail_damaged(err, "its index does not match its pieces");
}

int piece_unpack(const struct packed_index *index, const struct piece *piece, struct bytes stored,
                 ZSTD_DCtx *zstd, struct buf *room, struct bytes *ret, struct error *err)
{
    uint8_t checksum[PACKED_CHECKSUM_SIZE];
    must(SHA256(stored.at, stored.len, checksum));
    if (memcmp(checksum, piece->checksum, sizeof checksum) != 0)
        return fail_damaged(err, "piece %" PRIu32 " does not match its checksum", piece->number);
    size_t len = piece_len(index, piece->number);
    *ret = stored;
    if (stored.len == len)
        return 0;
    /* In one call zstd needs no window, whatever the frame asks for. */
    char *to = buf_reserve(room, len);
    if (ZSTD_decompressDCtx(zstd, to, len, stored.at, stored.len) != len)
        return fail_damaged(err, "piece %" PRIu32 " does not unpack to its size", piece->number);
    *ret = bytes_of(to, len);
    return 0;
}
