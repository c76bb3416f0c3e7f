#include "unit.h"

#include "gateway/hello.h"

static void add_vector(struct buf *out, size_t width, struct bytes content)
{
    buf_add_uint(out, width, content.len);
    buf_add(out, content.at, content.len);
}

static void add_server_name(struct buf *extensions, struct bytes name)
{
    buf_add_uint(extensions, 2, 0);
    buf_add_uint(extensions, 2, name.len + 5);
    buf_add_uint(extensions, 2, name.len + 3);
    buf_add_uint(extensions, 1, 0);
    add_vector(extensions, 2, name);
}

static void add_hello(struct buf *out, struct bytes extensions, size_t record_size)
{
    auto_buf body = {0};
    auto_buf message = {0};
    add_repeated(&body, 3, 34);
    add_vector(&body, 1, BYTES("session"));
    add_vector(&body, 2, BYTES("\x13\x01"));
    add_vector(&body, 1, BYTES("\0"));
    add_vector(&body, 2, extensions);
    buf_add_uint(&message, 1, 1);
    add_vector(&message, 3, buf_bytes(&body));
    struct bytes rest = buf_bytes(&message), record;
    while (rest.len > 0 && bytes_take(&rest, MIN(rest.len, record_size), &record)) {
        buf_add_text(out, "\x16\x03\x01");
        add_vector(out, 2, record);
    }
}

static char name[HOST_NAME_SIZE];

static enum hello parse(struct bytes data)
{
    auto_free uint8_t *copy = exact_copy(data.at, data.len);
    TEXT_COPY(name, "stale");
    return hello_parse(bytes_of(copy, data.len), name);
}

static enum hello parse_named(struct bytes server_name)
{
    auto_buf extensions = {0};
    auto_buf hello = {0};
    add_server_name(&extensions, server_name);
    add_hello(&hello, buf_bytes(&extensions), 16384);
    return parse(buf_bytes(&hello));
}

static void a_hello_is_found_however_it_is_cut(void **state)
{
    auto_buf extensions = {0};
    buf_add(&extensions, "\0\x10\0\2h2", 6);
    add_server_name(&extensions, BYTES("Api.Example.TEST."));
    for (size_t record_size = 1; record_size < 120; record_size += 7) {
        auto_buf hello = {0};
        add_hello(&hello, buf_bytes(&extensions), record_size);
        for (size_t len = 0; len < hello.len; len++)
            assert_int_equal(parse(bytes_of(hello.data, len)), HELLO_UNSEEN);
        buf_add_text(&hello, "\x17\x03\x03 early data");
        assert_int_equal(parse(buf_bytes(&hello)), HELLO_NAMED);
        assert_string_equal(name, "api.example.test");
    }
}

static void an_odd_name_is_malformed(void **state)
{
    static const struct bytes names[] = {
        BYTES_INIT(""),         BYTES_INIT("a.test\0.b.test"), BYTES_INIT("a.test:443"),
        BYTES_INIT("a b.test"), BYTES_INIT("a..test"),         BYTES_INIT("\xc3\xa9.test"),
        BYTES_INIT("*.a.test"), BYTES_INIT("198.51.100.1\0"),
    };
    for (EACH(odd, names)) {
        check(parse_named(*odd) == HELLO_MALFORMED, "%s passed", odd->at);
        assert_string_equal(name, "");
    }
}

static void an_address_or_no_name_is_nameless(void **state)
{
    auto_buf hello = {0};
    add_hello(&hello, BYTES(""), 16384);
    assert_int_equal(parse(buf_bytes(&hello)), HELLO_NAMELESS);
    assert_int_equal(parse_named(BYTES("198.51.100.1")), HELLO_NAMELESS);
    assert_string_equal(name, "");
}

static void two_names_are_malformed(void **state)
{
    auto_buf extensions = {0};
    auto_buf twice = {0};
    auto_buf listed = {0};
    add_server_name(&extensions, BYTES("a.test"));
    add_server_name(&extensions, BYTES("b.test"));
    add_hello(&twice, buf_bytes(&extensions), 16384);
    add_hello(&listed, BYTES("\0\0\0\x0a\0\x08\0\0\1x\0\0\1y"), 16384);
    assert_int_equal(parse(buf_bytes(&twice)), HELLO_MALFORMED);
    assert_int_equal(parse(buf_bytes(&listed)), HELLO_MALFORMED);
}

static void a_hello_that_never_ends_is_given_up(void **state)
{
    auto_buf extensions = {0};
    auto_buf hello = {0};
    add_repeated(&extensions, 1, 2 * HELLO_MAX);
    add_hello(&hello, buf_bytes(&extensions), 4096);
    assert_int_equal(parse(bytes_of(hello.data, HELLO_MAX - 1)), HELLO_UNSEEN);
    assert_int_equal(parse(bytes_of(hello.data, HELLO_MAX)), HELLO_MALFORMED);
    assert_int_equal(parse(BYTES("\x16\x03\x01\0\0")), HELLO_MALFORMED);
}

static void no_changed_byte_yields_a_name_that_is_not_there(void **state)
{
    auto_buf extensions = {0};
    auto_buf hello = {0};
    add_server_name(&extensions, BYTES("a.test"));
    add_hello(&hello, buf_bytes(&extensions), 16384);
    for (size_t i = 0; i < hello.len; i++) {
        char original = hello.data[i];
        for (int value = 0; value <= UINT8_MAX; value++) {
            hello.data[i] = (char)value;
            if (parse(buf_bytes(&hello)) == HELLO_NAMED)
                assert_int_equal(strncasecmp(name, hello.data + hello.len - 6, strlen(name)), 0);
        }
        hello.data[i] = original;
    }
}

static void other_protocols_are_told_apart(void **state)
{
    assert_int_equal(parse(BYTES("G")), HELLO_PLAIN);
    assert_int_equal(parse(BYTES("\x16\x02")), HELLO_PLAIN);
    assert_int_equal(parse(BYTES("\0\0\0\x08\x04")), HELLO_UNSEEN);
    assert_int_equal(parse(BYTES(POSTGRES_TLS_REQUEST)), HELLO_POSTGRES_TLS);
    assert_int_equal(parse(BYTES("\0\0\0\x08\x04\xd2\x16\x30")), HELLO_POSTGRES_GSS);
    assert_int_equal(parse(BYTES("\0\0\0\x08\x04\xd2\x16\x31")), HELLO_PLAIN);
}

RUN_TESTS(TEST(a_hello_is_found_however_it_is_cut), TEST(an_odd_name_is_malformed),
          TEST(an_address_or_no_name_is_nameless), TEST(two_names_are_malformed),
          TEST(a_hello_that_never_ends_is_given_up),
          TEST(no_changed_byte_yields_a_name_that_is_not_there),
          TEST(other_protocols_are_told_apart))
