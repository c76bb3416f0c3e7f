#include "unit.h"

#include <inttypes.h>

#define BAD UTF8_INVALID

struct quantity {
    const char *text;
    int64_t value; /* -1 if it is refused */
};

static void check_quantity(bool (*parse)(const char *, int64_t *), const struct quantity *expected)
{
    int64_t value = -1;
    bool parsed = parse(expected->text, &value);
    check(parsed == (expected->value >= 0) && value == expected->value, "\"%s\" gave %" PRId64,
          expected->text, value);
}

static bool to_any_int(const char *text, int64_t *ret)
{
    return text_to_int(text, 0, INT64_MAX, ret);
}

static void integers(void **state)
{
    static const struct quantity cases[] = {
        {"0", 0},
        {"010", 10},
        {"9223372036854775807", INT64_MAX},
        {"9223372036854775808", -1},
        {"", -1},
        {"-0", -1},
        {"+1", -1},
        {" 1", -1},
        {"1 ", -1},
        {"0x10", -1},
        {"1.0", -1},
    };
    for (EACH(it, cases))
        check_quantity(to_any_int, it);
    int64_t value;
    assert_true(text_to_int("5", 5, 5, &value));
    assert_false(text_to_int("4", 5, 5, &value));
    assert_false(text_to_int("6", 5, 5, &value));
}

static void durations(void **state)
{
    static const struct quantity cases[] = {
        {"0s", 0},
        {"1ms", 1},
        {"90s", 90000},
        {"5M", 300000},
        {"30 seconds", 30000},
        {"1.5h", 5400000},
        {"2 days", 172800000},
        {"", -1},
        {"5", -1},
        {"s", -1},
        {"-1s", -1},
        {"1e3s", -1},
        {"0x1s", -1},
        {"infs", -1},
        {"1.2.3s", -1},
        {"1h30m", -1},
        {"5m ", -1},
        {"99999999999999999999d", -1},
    };
    for (EACH(it, cases))
        check_quantity(text_to_duration_ms, it);
}

static void decimal_durations_lose_no_millisecond(void **state)
{
    static const struct quantity cases[] = {{"1.001s", 1001}, {"4.1m", 246000}, {"2.3h", 8280000}};
    for (EACH(it, cases))
        check_quantity(text_to_duration_ms, it);
}

static void sizes(void **state)
{
    static const struct quantity cases[] = {
        {"0", 0},
        {"1k", KIB},
        {"512M", 512 * MIB},
        {"64 GB", 64 * GIB},
        {"1GiB", GIB},
        {"1.5g", 1536 * MIB},
        {"4T", 4096 * GIB},
        {"1", -1},
        {"", -1},
        {"G", -1},
        {"-1G", -1},
        {"1GG", -1},
        {"8388608T", -1},
    };
    for (EACH(it, cases))
        check_quantity(text_to_size, it);
}

static void copy_and_trim(void **state)
{
    char small[4];
    assert_true(TEXT_COPY(small, "abc"));
    assert_false(TEXT_COPY(small, "wxyz"));
    assert_string_equal(small, "wxy");
    assert_string_equal(text_trim((char[]){" \t a b\r\n"}), "a b");
    assert_string_equal(text_trim((char[]){"  "}), "");
    assert_string_equal(text_after("ab", "ab"), "");
    assert_null(text_after("a", "ab"));
}

static void printable_text_cannot_steer_a_terminal(void **state)
{
    char text[] = "a\r\n\t\x1b[2J\x7f\xc2\x9b\xff é😀\xe2\x82";
    text_make_printable(text);
    assert_string_equal(text, "a   ?[2J???? é😀");
}

static void an_error_stays_valid_utf8_when_cut(void **state)
{
    auto_buf euros = {0};
    for (int i = 0; i < 400; i++)
        buf_add_text(&euros, "€");
    struct error err;
    error_set(&err, 404, "not_found", "%s", euros.data);
    error_prefix(&err, "%s", "a\nb");
    assert_non_null(text_after(err.message, "a b: €"));
    assert_int_equal(err.status, 404);
    assert_string_equal(err.code, "not_found");
    auto_json *valid = json_string(err.message);
    assert_non_null(valid);
}

static void utf8_is_the_same_wherever_it_is_split(void **state)
{
    static const struct {
        const char *text;
        uint32_t characters[12];
    } cases[] = {
        /* The ends of each range of well-formed sequences. */
        {"\x7f\xc2\x80\xdf\xbf\xe0\xa0\x80\xed\x9f\xbf", {0x7f, 0x80, 0x7ff, 0x800, 0xd7ff}},
        {"\xee\x80\x80\xef\xbf\xbf", {0xe000, 0xffff}},
        {"\xf0\x90\x80\x80\xf4\x8f\xbf\xbf", {0x10000, 0x10ffff}},
        /* Unicode 3.9, substitution of maximal subparts: overlong, surrogate, too high, cut. */
        {"\xc0\xaf\xe0\x80\xbf\xf0\x81\x82\x41", {BAD, BAD, BAD, BAD, BAD, BAD, BAD, BAD, 'A'}},
        {"\xed\xa0\x80\xed\xbf\xbf\xed\xaf\x41", {BAD, BAD, BAD, BAD, BAD, BAD, BAD, BAD, 'A'}},
        {"\xf4\x91\x92\x93\xff\x41\x80\xbf\x42", {BAD, BAD, BAD, BAD, BAD, 'A', BAD, BAD, 'B'}},
        {"\xe1\x80\xe2\xf0\x91\x92\xf1\xbf\x41", {BAD, BAD, BAD, BAD, 'A'}},
    };
    for (EACH(it, cases)) {
        size_t len = strlen(it->text);
        for (size_t split = 0; split <= len; split++) {
            uint32_t found[ARRAY_LEN(it->characters)] = {0};
            size_t count = 0;
            auto_free uint8_t *start = exact_copy(it->text, split);
            struct bytes in = bytes_of(start, split);
            while (utf8_take(&in, &found[count]))
                count++;
            in = bytes_of_text(it->text + split - in.len);
            while (utf8_take(&in, &found[count]))
                count++;
            check(in.len == 0 && memcmp(found, it->characters, sizeof found) == 0,
                  "case %td, split at %zu", it - cases, split);
        }
    }
}

RUN_TESTS(TEST(integers), TEST(durations), TEST(decimal_durations_lose_no_millisecond), TEST(sizes),
          TEST(copy_and_trim), TEST(printable_text_cannot_steer_a_terminal),
          TEST(an_error_stays_valid_utf8_when_cut), TEST(utf8_is_the_same_wherever_it_is_split))
