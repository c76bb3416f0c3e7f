#include "unit.h"

static void take_never_passes_the_end(void **state)
{
    struct bytes in = BYTES("abc"), part;
    assert_false(bytes_take(&in, 4, &part));
    assert_false(bytes_take(&in, SIZE_MAX, &part));
    assert_bytes(in, BYTES("abc"));
    assert_true(bytes_take(&in, 3, &part));
    assert_bytes(part, BYTES("abc"));
    assert_false(bytes_take(&in, 1, &part));

    struct bytes none = {0};
    assert_true(bytes_take(&none, 0, &part));
    assert_int_equal(part.len, 0);
}

static void integers_are_big_endian(void **state)
{
    auto_buf buf = {0};
    buf_add_uint(&buf, 3, 0xff010203);
    buf_add_uint(&buf, 8, UINT64_MAX - 1);
    assert_bytes(buf_bytes(&buf), BYTES("\1\2\3\xff\xff\xff\xff\xff\xff\xff\xfe"));

    struct bytes in = buf_bytes(&buf);
    uint64_t value = 0;
    assert_true(bytes_take_uint(&in, 3, &value) && value == 0x010203);
    assert_true(bytes_take_uint(&in, 8, &value) && value == UINT64_MAX - 1);
    uint32_t narrow;
    in = BYTES("\1\2\3");
    assert_false(bytes_take_u32(&in, &narrow));
}

static void text_needs_its_terminator(void **state)
{
    struct bytes in = BYTES("one\0\0two"), none = {0};
    const char *text = "";
    assert_true(bytes_take_text(&in, &text));
    assert_string_equal(text, "one");
    assert_true(bytes_take_text(&in, &text));
    assert_string_equal(text, "");
    assert_false(bytes_take_text(&in, &text));
    assert_false(bytes_take_text(&none, &text));
}

static void a_nul_follows_at_every_size(void **state)
{
    auto_buf buf = {0};
    buf_clear(&buf);
    assert_string_equal(buf_text(&buf), "");
    for (size_t len = 1; len < 1100; len++) {
        buf_add_text(&buf, "x");
        assert_int_equal(strlen(buf_text(&buf)), len);
    }
    buf_printf(&buf, "%5000d", 42);
    buf_consume(&buf, buf.len - 3);
    assert_string_equal(buf_text(&buf), " 42");
    buf_clear(&buf);
    assert_string_equal(buf_text(&buf), "");
}

static void strings_end_with_null(void **state)
{
    auto_strings list = {0};
    strings_add(&list, "");
    strings_printf(&list, "%d%%", 7);
    assert_int_equal(list.count, 2);
    assert_string_equal(list.items[0], "");
    assert_string_equal(list.items[1], "7%");
    assert_null(list.items[2]);
}

RUN_TESTS(TEST(take_never_passes_the_end), TEST(integers_are_big_endian),
          TEST(text_needs_its_terminator), TEST(a_nul_follows_at_every_size),
          TEST(strings_end_with_null))
