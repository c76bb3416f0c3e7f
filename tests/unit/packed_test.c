/* The packed format, in memory. */
#include "base/encoding.h"
#include "objects/format.h"
#include "unit.h"

#define KEY "layers/example"
#define SMALL_PIECE 256

/*
 * Never change this: every later release must read it. The file is a MiB of "sandlot\n", a hole of
 * a MiB, and "the end", so it has a piece that is compressed and one that is not.
 */
static const char version_1[] =
    "KLUv/YBIAAAQAIQAAEBzYW5kbG90CgEA9f/LCxdMAAAIcwEA/P85EAJMAAAIcwEA/P85EAJMAAAIcwEA/P85EAJMAAAI"
    "cwEA/P85EAJMAAAIcwEA/P85EAJMAAAIcwEA/P85EAJNAAAIcwEA/P85EAJ0aGUgZW5kAAAAAAAAAHEKFxTcweaVE7Tc"
    "yYVLb+naHPfCJWsI0knd3uVENkN5WQAAAAIAAAAHkuuc0IHw7BcII2krmvBVZ7NYsV3BvivPYTC23HztzCgAAAAAACAA"
    "BwAQAAAAAAAChySF6ZcuSy6dbU6NB/XcU2J0/M8wXarU35J39bBJKBYAAAABU0xQQUNLRUQ=";
static const char version_1_checksum[] =
    "872485e9972e4b2e9d6d4e8d07f5dc536274fccf305daad4df9277f5b0492816";

static ZSTD_CCtx *packer;
static ZSTD_DCtx *unpacker;

static int unpack(struct bytes original, const char *key, struct buf *file, struct error *err)
{
    auto_free uint8_t *object = exact_copy(original.at, original.len);
    auto_packed_index index = {0};
    auto_buf room = {0};
    if (packed_index_read(bytes_of(object, original.len), (int64_t)original.len, key, &index, err) <
        0)
        return -1;
    add_repeated(file, 0, (size_t)index.file_size);
    unpacker = unpacker ? unpacker : ZSTD_createDCtx();
    for (const struct piece *piece = index.pieces; piece < index.pieces + index.count; piece++) {
        struct bytes plain, stored = bytes_of(object + piece->stored_at, piece->stored_len);
        if (piece_unpack(&index, piece, stored, unpacker, &room, &plain, err) < 0)
            return -1;
        memcpy(file->data + (size_t)piece->number * index.piece_size, plain.at, plain.len);
    }
    return 0;
}

static bool is_refused(struct bytes object, const char *key, const char *words)
{
    auto_buf file = {0};
    struct error err;
    return unpack(object, key, &file, &err) < 0 && err.status == 409 &&
           text_equal(err.code, OBJECT_DAMAGED) && strstr(err.message, words);
}

static void add_piece(struct packed_index *index, uint32_t number, struct bytes plain,
                      struct buf *object)
{
    auto_buf room = {0};
    packer = packer ? packer : ZSTD_createCCtx();
    struct bytes stored = piece_pack(index, number, plain, packer, &room);
    buf_add(object, stored.at, stored.len);
}

/* Three small pieces: one that is compressed, a hole, and a short one that is not. */
static struct packed_index add_pieces(struct buf *object)
{
    struct packed_index index = {2 * SMALL_PIECE + 7, SMALL_PIECE,
                                 .pieces = must(calloc(2, sizeof(struct piece)))};
    auto_buf first = {0};
    add_repeated(&first, 'x', SMALL_PIECE);
    add_piece(&index, 0, buf_bytes(&first), object);
    add_piece(&index, 2, BYTES("the end"), object);
    return index;
}

static void reads_version_1(void **state)
{
    auto_buf object = {0};
    auto_buf file = {0};
    auto_buf expected = {0};
    auto_packed_index index = {0};
    struct error err;
    assert_true(base64_decode(BYTES(version_1), &object));
    while (expected.len < MIB)
        buf_add_text(&expected, "sandlot\n");
    add_repeated(&expected, 0, MIB);
    buf_add_text(&expected, "the end");
    assert_ok(unpack(buf_bytes(&object), KEY, &file, &err));
    assert_bytes(buf_bytes(&file), buf_bytes(&expected));
    assert_ok(packed_index_read(buf_bytes(&object), (int64_t)object.len, KEY, &index, &err));
    assert_string_equal(index.checksum.hex, version_1_checksum);
}

static void notices_any_flipped_bit_and_any_cut(void **state)
{
    auto_buf object = {0};
    auto_buf file = {0};
    struct error err;
    auto_packed_index index = add_pieces(&object);
    packed_index_write(&index, KEY, &object);
    assert_ok(unpack(buf_bytes(&object), KEY, &file, &err));
    assert_string_equal(file.data + 2 * SMALL_PIECE, "the end");
    assert_true(is_refused(buf_bytes(&object), KEY "2", "another object"));

    uint8_t *bytes = (uint8_t *)object.data;
    for (size_t at = 0; at < object.len; at++) {
        for (int bit = 0; bit < 8; bit++) {
            bytes[at] ^= 1 << bit;
            check(is_refused(buf_bytes(&object), KEY, ""), "bit %d of byte %zu", bit, at);
            bytes[at] ^= 1 << bit;
        }
        check(is_refused(bytes_of(bytes, at), KEY, ""), "the first %zu bytes", at);
        check(is_refused(bytes_of(bytes + object.len - at, at), KEY, ""), "the last %zu", at);
    }
    bytes[object.len - sizeof "SLPACKED"] = 2;
    assert_true(is_refused(buf_bytes(&object), KEY, "format 2, which needs a later Sandlot"));
}

static void refuses_nonsense_under_a_right_checksum(void **state)
{
    static const struct {
        int64_t file_size;
        uint32_t piece_size, last_number;
        const char *words;
    } cases[] = {
        {-1, SMALL_PIECE, 2, "footer is malformed"},
        {INT64_MAX, SMALL_PIECE, 2, "footer is malformed"},
        {519, 0, 2, "footer is malformed"},
        {519, 1 << 30, 2, "footer is malformed"},
        {519, SMALL_PIECE, 0, "does not match its pieces"},
        {519, SMALL_PIECE, 3, "does not match its pieces"},
        {519, SMALL_PIECE, UINT32_MAX, "does not match its pieces"},
        {518, SMALL_PIECE, 2, "does not match its pieces"},
        {520, SMALL_PIECE, 2, "piece 2 does not unpack"},
        {517, SMALL_PIECE - 1, 2, "piece 0 does not unpack"},
        {521, SMALL_PIECE + 1, 2, "piece 0 does not unpack"},
    };
    for (EACH(it, cases)) {
        auto_buf object = {0};
        auto_packed_index index = add_pieces(&object);
        index.file_size = it->file_size;
        index.piece_size = it->piece_size;
        index.pieces[1].number = it->last_number;
        packed_index_write(&index, KEY, &object);
        check(is_refused(buf_bytes(&object), KEY, it->words), "case %td", it - cases);
    }
}

static void refuses_a_bomb(void **state)
{
    auto_buf object = {0};
    auto_buf plain = {0};
    auto_packed_index index = {0};
    struct error err;
    assert_ok(packed_index_begin(64 * KIB, &index, &err));
    add_repeated(&plain, 'x', 32 * MIB);
    add_piece(&index, 0, buf_bytes(&plain), &object);
    packed_index_write(&index, KEY, &object);
    assert_true(is_refused(buf_bytes(&object), KEY, "does not unpack"));

    /* A count of pieces that would take gigabytes, in an object that claims to have them. */
    object.data[object.len - PACKED_FOOTER_SIZE + 12] = 0x7f;
    assert_int_equal(packed_index_measure(buf_bytes(&object), INT64_MAX, &err), -1);
}

static void describes_a_file_of_16_tib_and_no_more(void **state)
{
    auto_buf object = {0};
    auto_packed_index index = {0};
    auto_packed_index found = {0};
    struct error err;
    assert_int_equal(packed_index_begin(16384 * GIB + 1, &index, &err), -1);
    assert_ok(packed_index_begin(16384 * GIB, &index, &err));
    packed_index_write(&index, KEY, &object);
    assert_ok(packed_index_read(buf_bytes(&object), (int64_t)object.len, KEY, &found, &err));
    assert_int_equal(found.file_size, 16384 * GIB);
}

RUN_TESTS(TEST(reads_version_1), TEST(notices_any_flipped_bit_and_any_cut),
          TEST(refuses_nonsense_under_a_right_checksum), TEST(refuses_a_bomb),
          TEST(describes_a_file_of_16_tib_and_no_more))
