#include "unit.h"

#include "api/output.h"

#define auto_encoder CLEANUP(output_encoder_free) struct output_encoder
#define BAD "\xef\xbf\xbd"

/* What a client makes of the lines of one stream. */
static struct buf text_of(const struct output_encoder *encoder, const char *stream)
{
    struct buf text = {0};
    for (size_t i = 0; i < encoder->encoded.len; i++)
        check((uint8_t)encoder->encoded.data[i] < 0x80, "byte %zu is not ASCII", i);
    for (const char *line = buf_text(&encoder->encoded); *line;) {
        const char *end = must(strchr(line, '\n'));
        auto_json *record = json_loadb(line, (size_t)(end - line), JSON_ALLOW_NUL, NULL);
        check(record != NULL, "not JSON: %s", line);
        const json_t *data = json_object_get(record, "data");
        if (text_equal(json_text_at(record, "stream"), stream))
            buf_add(&text, json_string_value(data), json_string_length(data));
        line = end + 1;
    }
    return text;
}

static void the_text_is_the_same_however_it_is_split(void **state)
{
    static const struct bytes cases[][2] = {
        {BYTES_INIT("\0\"\\\n\r\x1b\x7f"), BYTES_INIT("\0\"\\\n\r\x1b\x7f")},
        {BYTES_INIT("é€😀\xf4\x8f\xbf\xbf"), BYTES_INIT("é€😀\xf4\x8f\xbf\xbf")},
        {BYTES_INIT("\xff\xc0\x80x\xed\xa0\x80"), BYTES_INIT(BAD BAD BAD "x" BAD BAD BAD)},
        {BYTES_INIT("\xf0\x9f\x98x\xe2\x82é\xf0\x9f"), BYTES_INIT(BAD "x" BAD "é" BAD)},
    };
    for (EACH(it, cases)) {
        struct bytes whole = (*it)[0];
        /* Each bit of `cuts` ends a piece after one byte, which gives every way to split it. */
        for (size_t cuts = 0; cuts < (size_t)1 << (whole.len - 1); cuts++) {
            auto_encoder encoder = {0};
            for (size_t start = 0, i = 0; i < whole.len; i++) {
                if (cuts >> i & 1 || i == whole.len - 1) {
                    output_add_data(&encoder, RECORD_STDOUT,
                                    bytes_of(whole.at + start, i + 1 - start));
                    start = i + 1;
                }
            }
            output_finish(&encoder);
            auto_buf text = text_of(&encoder, "stdout");
            check(same_bytes(buf_bytes(&text), (*it)[1]), "case %td, cuts %#zx", it - cases, cuts);
        }
    }
}

static void each_stream_keeps_its_own_half_character(void **state)
{
    auto_encoder encoder = {0};
    output_add_data(&encoder, RECORD_STDOUT, BYTES("\xe2\x82"));
    output_add_data(&encoder, RECORD_STDERR, BYTES("\xc3"));
    assert_int_equal(encoder.encoded.len, 0);
    output_add_data(&encoder, RECORD_STDOUT, BYTES("\xac"));
    output_add_data(&encoder, RECORD_STDERR, BYTES("\xa9\xc3"));
    output_finish(&encoder);
    auto_buf out = text_of(&encoder, "stdout");
    auto_buf errors = text_of(&encoder, "stderr");
    assert_string_equal(buf_text(&out), "€");
    assert_string_equal(buf_text(&errors), "é" BAD);
}

static void the_widest_escapes_fit(void **state)
{
    auto_buf zeros = {0};
    add_repeated(&zeros, '\0', 64 * KIB);
    auto_encoder encoder = {0};
    output_add_data(&encoder, RECORD_STDOUT, buf_bytes(&zeros));
    auto_buf text = text_of(&encoder, "stdout");
    assert_bytes(buf_bytes(&text), buf_bytes(&zeros));
}

static void add_one_of_each(struct output_encoder *encoder)
{
    output_add_command(encoder, parse_json("{'id':'é'}"));
    output_add_data(encoder, RECORD_STDERR, BYTES("\xff\0"));
    output_add_filler(encoder);
    output_add_error(encoder, &(struct error){410, "x", "y"});
    output_finish(encoder);
}

static void records_as_ndjson(void **state)
{
    auto_encoder encoder = {0};
    add_one_of_each(&encoder);
    assert_string_equal(output_content_type(&encoder), "application/x-ndjson");
    assert_string_equal(buf_text(&encoder.encoded),
                        "{\"command\":{\"id\":\"\\u00E9\"}}\n"
                        "{\"stream\":\"stderr\",\"data\":\"\\ufffd\\u0000\"}\n\n"
                        "{\"stream\":\"error\",\"data\":{\"code\":\"x\",\"message\":\"y\"}}\n");
}

static void records_as_cbor_keep_their_bytes(void **state)
{
    auto_encoder encoder = {.cbor = true};
    add_one_of_each(&encoder);
    assert_bytes(buf_bytes(&encoder.encoded), BYTES("\x82\x18\x80\xa1\x62id\x62é"
                                                    "\x82\x02\x42\xff\0"
                                                    "\x82\x01\x40"
                                                    "\x82\x03\xa2\144code\x61x\x67message\x61y"));
}

RUN_TESTS(TEST(the_text_is_the_same_however_it_is_split),
          TEST(each_stream_keeps_its_own_half_character), TEST(the_widest_escapes_fit),
          TEST(records_as_ndjson), TEST(records_as_cbor_keep_their_bytes))
