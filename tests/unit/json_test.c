#include "unit.h"

#include "base/json.h"

static void assert_written_as_by_jansson(const json_t *value)
{
    auto_free char *expected =
        json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    auto_buf text = {0};
    json_append(value, &text);
    assert_string_equal(buf_text(&text), expected);
}

static void every_kind_of_value(void **state)
{
    static const char text[] =
        "{\"z\": [], \"\": {}, \"a\": [[1, {\"b\": null}], true, false, \"\", 0.1, 1e30, 2.0],"
        " \"é\\n\": [\"a/é😀\", \"a\\u0000b\"], \"n\": [0, -9223372036854775808, 9223372036854775807]}";
    auto_json *value = json_loads(text, JSON_ALLOW_NUL, NULL);
    assert_non_null(value);
    assert_written_as_by_jansson(value);
}

static void every_ascii_character(void **state)
{
    for (int c = 1; c < 128; c++) {
        const char text[] = {'a', (char)c, '\0'};
        auto_json *value = JSON("{ss}", text, text);
        assert_written_as_by_jansson(value);
    }
}

RUN_TESTS(TEST(every_kind_of_value), TEST(every_ascii_character))
