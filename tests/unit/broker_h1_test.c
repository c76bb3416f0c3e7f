#include "unit.h"

#include "broker/h1.h"

#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

struct reading {
    struct message message;
    struct h1_reader reader;
    struct buf input;
    int status; /* of the error, or 0 */
};

static void reading_free(struct reading *reading)
{
    message_free(&reading->message);
    buf_free(&reading->input);
}

#define auto_reading CLEANUP(reading_free) struct reading

/* Feeds `step` bytes at a time. What follows the message stays in the input. */
static void feed(struct reading *it, llhttp_type_t type, struct bytes text, size_t step)
{
    struct error err = {0};
    int has_head = 0;
    h1_reader_begin(&it->reader, type, &it->message);
    for (struct bytes piece; !err.status && text.len > 0;) {
        bytes_take(&text, MIN(step, text.len), &piece);
        buf_add(&it->input, piece.at, piece.len);
        if (!has_head)
            has_head = h1_read_head(&it->reader, &it->input, &err);
        if (has_head > 0 && !it->message.ended && it->input.len > 0)
            h1_read_body(&it->reader, &it->input, &err);
    }
    it->status = err.status;
}

static bool holds(const struct buf *buf, struct bytes expected)
{
    return buf->len == expected.len && memcmp(buf->data, expected.at, buf->len) == 0;
}

static void a_request_reads_the_same_however_it_is_split(void **state)
{
    struct bytes text = BYTES("\r\nPUT /a?b HTTP/1.1\r\nEmpty:\r\nPadded: \t a b \t\r\n"
                              "Transfer-Encoding: Chunked\r\n\r\n"
                              "3;x=y\r\n \n\r\r\n1\r\n\0\r\n0\r\nSum: 1\r\nHost: a\r\n\r\nnext");
    for (size_t step = 1; step <= text.len; step++) {
        auto_reading it = {0};
        feed(&it, HTTP_REQUEST, text, step);
        check(it.status == 0 && it.message.ended && it.reader.keep_alive, "step %zu", step);
        assert_string_equal(it.message.line.data, "/a?b");
        assert_true(
            holds(&it.message.fields, BYTES("Empty\0\0Padded\0a b\0Transfer-Encoding\0Chunked\0")));
        assert_true(holds(&it.message.store, BYTES(" \n\r\0")));
        assert_true(holds(&it.message.trailers, BYTES("Sum\0001\0")));
        assert_string_equal(it.input.data, "next");
    }
}

static void what_parsers_disagree_on_is_refused(void **state)
{
    static const struct bytes requests[] = {
        BYTES_INIT("GET /\r\n\r\n"),
        BYTES_INIT("GET / HTTP/2.0\r\n\r\n"),
        BYTES_INIT("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
        BYTES_INIT("GET /a b HTTP/1.1\r\n\r\n"),
        BYTES_INIT("GET / HTTP/1.1\n\n"),
        BYTES_INIT(POST "A: b\rC: d\r\n\r\n"),
        BYTES_INIT(POST "A: b\0\r\n\r\n"),
        BYTES_INIT(POST "A: b\r\n\tc\r\n\r\n"),
        BYTES_INIT(POST ": b\r\n\r\n"),
        BYTES_INIT(POST "Content-Length : 1\r\n\r\na"),
        BYTES_INIT(POST "Content-Length:\r\n\r\n"),
        BYTES_INIT(POST "Content-Length: +1\r\n\r\na"),
        BYTES_INIT(POST "Content-Length: 1, 1\r\n\r\na"),
        BYTES_INIT(POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na"),
        BYTES_INIT(POST "Content-Length: 18446744073709551615\r\n\r\n"),
        BYTES_INIT(POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding: identity\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding:\r\n\r\n"),
        BYTES_INIT("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "1;a\nb\r\nx\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "1\rxy\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "1\r\nxyz0\r\n\r\n"),
        BYTES_INIT(CHUNKED "0x1\r\nx\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "0\r\nA: b\n\r\n"),
        BYTES_INIT(CHUNKED "0\r\nA: b\r\n c\r\n\r\n"),
        BYTES_INIT(CHUNKED "0\r\n\rx"),
    };
    for (EACH(text, requests)) {
        for (size_t step = 1; step <= text->len; step++) {
            auto_reading it = {0};
            feed(&it, HTTP_REQUEST, *text, step);
            check(it.status == 400 && !it.message.ended, "step %zu: %s", step, text->at);
        }
    }
}

static void all_but_the_body_is_bounded(void **state)
{
    static const struct {
        const char *start, *repeated, *end;
        size_t count;
        int status;
    } cases[] = {
        {"GET /", "a", "", 70000, 431},
        {POST "A: ", "a", "", 70000, 431},
        {CHUNKED "1;", "a", "", 70000, 431},
        {CHUNKED "0\r\nA: ", "a", "", 70000, 431},
        {POST, "A: b\r\n", "\r\n", FIELDS_COUNT_MAX + 1, 400},
        {POST, "A: b\r\n", "\r\n", FIELDS_COUNT_MAX, 0},
        {CHUNKED, "1\r\na\r\n", "0\r\n\r\n", 70000, 0},
    };
    for (EACH(given, cases)) {
        auto_buf text = {0};
        buf_add_text(&text, given->start);
        for (size_t i = 0; i < given->count; i++)
            buf_add_text(&text, given->repeated);
        buf_add_text(&text, given->end);
        auto_reading it = {0};
        feed(&it, HTTP_REQUEST, buf_bytes(&text), 16 * KIB);
        check(it.status == given->status, "%s: %d", given->start, it.status);
    }
}

static void only_a_body_without_a_length_ends_with_its_connection(void **state)
{
    static const char *const cases[][2] = {
        {"HTTP/1.1 200 OK\r\n\r\nab", "whole"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab", "cut"},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", "cut"},
        {"HTTP/1.1 200 OK\r\n", "cut"},
    };
    for (EACH(given, cases)) {
        auto_reading it = {0};
        feed(&it, HTTP_RESPONSE, bytes_of_text((*given)[0]), SIZE_MAX);
        assert_true(it.status == 0 && !it.message.ended);
        assert_string_equal(h1_read_end(&it.reader) ? "whole" : "cut", (*given)[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_reads_the_same_however_it_is_split),
        cmocka_unit_test(what_parsers_disagree_on_is_refused),
        cmocka_unit_test(all_but_the_body_is_bounded),
        cmocka_unit_test(only_a_body_without_a_length_ends_with_its_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
