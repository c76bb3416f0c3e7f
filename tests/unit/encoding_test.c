#include "unit.h"

#include "base/encoding.h"

static void rfc_4648_vectors(void **state)
{
    static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t len = 0; len < ARRAY_LEN(encoded); len++) {
        struct bytes plain = bytes_of("foobar", len);
        auto_buf text = {0};
        auto_buf url = {0};
        auto_buf decoded = {0};
        base64_encode(plain, &text);
        assert_string_equal(buf_text(&text), encoded[len]);
        base64url_encode(plain, &url);
        assert_bytes(buf_bytes(&url), bytes_of(encoded[len], strcspn(encoded[len], "=")));
        assert_true(base64_decode(buf_bytes(&text), &decoded));
        assert_bytes(buf_bytes(&decoded), plain);
    }
    char hex[15];
    hex_encode(BYTES("foobar\xff"), hex);
    assert_string_equal(hex, "666f6f626172ff");
}

static void the_alphabets_differ_in_two_letters(void **state)
{
    auto_buf text = {0};
    base64_encode(BYTES("\xfb\xff"), &text);
    base64url_encode(BYTES("\xfb\xff"), &text);
    assert_string_equal(buf_text(&text), "+/8=-_8");
}

static void every_byte_survives_base64(void **state)
{
    uint8_t plain[256];
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)(255 - i);
    for (size_t len = 0; len <= sizeof plain; len++) {
        auto_buf text = {0};
        auto_buf decoded = {0};
        base64_encode(bytes_of(plain, len), &text);
        assert_true(base64_decode(buf_bytes(&text), &decoded));
        assert_bytes(buf_bytes(&decoded), bytes_of(plain, len));
    }
}

static void bad_base64_adds_nothing(void **state)
{
    static const char *const cases[] = {"Z", "Zm9vY", "Z===", "Zg==Zg==", "Zm9v Zg=", "Zm9v-_8="};
    for (EACH(it, cases)) {
        auto_buf out = {0};
        buf_add_text(&out, "kept");
        check(!base64_decode(bytes_of_text(*it), &out), "took %s", *it);
        assert_string_equal(buf_text(&out), "kept");
    }
}

static void percent_escapes(void **state)
{
    auto_buf text = {0};
    percent_encode("a-_Z9 ../%é", &text);
    assert_string_equal(buf_text(&text), "a-_Z9%20%2E%2E%2F%25%C3%A9");
    assert_true(percent_decode(text.data));
    assert_string_equal(buf_text(&text), "a-_Z9 ../%é");

    char once[] = "%2541%2f";
    assert_true(percent_decode(once));
    assert_string_equal(once, "%41/");

    static const char *const malformed[] = {"%", "%4", "%4g", "%g4", "%-1", "a%00"};
    for (EACH(it, malformed)) {
        auto_free char *copy = must(strdup(*it));
        check(!percent_decode(copy), "took %s", *it);
    }
}

RUN_TESTS(TEST(rfc_4648_vectors), TEST(the_alphabets_differ_in_two_letters),
          TEST(every_byte_survives_base64), TEST(bad_base64_adds_nothing), TEST(percent_escapes))
