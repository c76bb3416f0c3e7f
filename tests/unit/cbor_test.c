#include "unit.h"

#include "base/cbor.h"

/* From RFC 8949, appendix A, and then the ends of each width. */
static const struct {
    const char *json, *hex;
} vectors[] = {
    {"0", "00"},
    {"23", "17"},
    {"24", "1818"},
    {"1000", "1903e8"},
    {"1000000", "1a000f4240"},
    {"1000000000000", "1b000000e8d4a51000"},
    {"-1", "20"},
    {"-100", "3863"},
    {"-1000", "3903e7"},
    {"false", "f4"},
    {"true", "f5"},
    {"null", "f6"},
    {"''", "60"},
    {"'IETF'", "6449455446"},
    {"'\\ud800\\udd51'", "64f0908591"},
    {"[]", "80"},
    {"[1,[2,3],[4,5]]", "8301820203820405"},
    {"{}", "a0"},
    {"{'a':1,'b':[2,3]}", "a26161016162820203"},
    {"['a',{'b':'c'}]", "826161a161626163"},
    {"255", "18ff"},
    {"256", "190100"},
    {"65535", "19ffff"},
    {"65536", "1a00010000"},
    {"4294967295", "1affffffff"},
    {"4294967296", "1b0000000100000000"},
    {"9223372036854775807", "1b7fffffffffffffff"},
    {"-9223372036854775808", "3b7fffffffffffffff"},
};

static struct buf from_hex(const char *hex)
{
    struct buf out = {0};
    for (; *hex; hex += 2)
        buf_add_uint(&out, 1, strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16));
    return out;
}

static bool decodes(const void *data, size_t len)
{
    auto_free uint8_t *copy = exact_copy(data, len);
    struct bytes in = bytes_of(copy, len);
    auto_json *value = cbor_take_json(&in);
    return value != NULL;
}

static void check_refused(const char *hex)
{
    auto_buf encoded = from_hex(hex);
    check(!decodes(encoded.data, encoded.len), "took %s", hex);
}

static void known_answers(void **state)
{
    for (EACH(it, vectors)) {
        auto_json *value = parse_json(it->json);
        auto_buf expected = from_hex(it->hex);
        auto_buf encoded = {0};
        cbor_add_json(&encoded, value);
        check(same_bytes(buf_bytes(&encoded), buf_bytes(&expected)), "encoding %s", it->json);

        buf_add_text(&expected, "next");
        struct bytes in = buf_bytes(&expected);
        auto_json *decoded = cbor_take_json(&in);
        assert_json(decoded, it->json);
        assert_bytes(in, BYTES("next"));
    }
}

static void every_truncation_is_refused(void **state)
{
    for (EACH(it, vectors)) {
        auto_buf whole = from_hex(it->hex);
        for (size_t len = 0; len < whole.len; len++)
            check(!decodes(whole.data, len), "took %zu bytes of %s", len, it->hex);
    }
}

static void byte_strings(void **state)
{
    auto_buf encoded = {0};
    cbor_add_bytes(&encoded, BYTES("\1\2\3\4"));
    assert_bytes(buf_bytes(&encoded), BYTES("\x44\1\2\3\4"));
    for (size_t len = 0; len <= encoded.len; len++) {
        struct bytes in = bytes_of(encoded.data, len), data = {0};
        assert_int_equal(cbor_take_bytes(&in, &data), len == encoded.len);
        assert_bytes(data, bytes_of("\1\2\3\4", len == encoded.len ? 4 : 0));
    }
    struct bytes text = BYTES("\x61x"), huge = BYTES("\x5b\xff\xff\xff\xff\xff\xff\xff\xff"), data;
    assert_false(cbor_take_bytes(&text, &data));
    assert_false(cbor_take_bytes(&huge, &data));
}

static void what_json_cannot_hold_is_refused(void **state)
{
    check_refused("1b8000000000000000"); /* past int64_t */
    check_refused("3b8000000000000000");
    check_refused("1c00");               /* a reserved width */
    check_refused("9f01ff");             /* indefinite length */
    check_refused("c100");               /* a tag */
    check_refused("f7");                 /* undefined */
    check_refused("4100");               /* bytes */
    check_refused("61ff");               /* not UTF-8 */
    check_refused("a10102");             /* a number for a key */
    check_refused("9b7fffffffffffffff"); /* more items than there are bytes */
    check_refused("bb7fffffffffffffff");
}

static void floats_are_not_taken_for_simple_values(void **state)
{
    check_refused("f93c00");
    check_refused("f90015"); /* the bits of this half float are the number of `true` */
    check_refused("f816");   /* RFC 8949, 3.3: not well-formed */
}

static void nesting_is_bounded(void **state)
{
    auto_buf nested = {0};
    add_repeated(&nested, '\x81', MIB);
    buf_add_uint(&nested, 1, 0);
    assert_false(decodes(nested.data, nested.len));
    assert_true(decodes(nested.data + nested.len - 9, 9));
}

RUN_TESTS(TEST(known_answers), TEST(every_truncation_is_refused), TEST(byte_strings),
          TEST(what_json_cannot_hold_is_refused), TEST(floats_are_not_taken_for_simple_values),
          TEST(nesting_is_bounded))
