#include "unit.h"

#include <signal.h>
#include <sys/socket.h>

#include "http/reply.h"

#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define BODY_MAX 16

static struct error err;

struct pair {
    struct http_conn *conn;
    int peer;
};

static void pair_close(struct pair *pair)
{
    http_conn_free(&pair->conn);
    fd_drop(&pair->peer);
}

#define auto_pair CLEANUP(pair_close) struct pair

/* A server's connection, whose peer has sent `request`. */
static struct pair pair_with(struct bytes request)
{
    int ours, peer;
    assert_ok(io_socket_pair(&ours, &peer));
    assert_ok(io_write_all(peer, request, SOON));
    return (struct pair){http_conn_new(ours, HTTP_REQUEST), peer};
}

/* Returns 200, or the status of the refusal. What is not there yet never comes. */
static int read_request(struct http_conn *conn)
{
    bool whole = http_read_head(conn, deadline_in(0), &err) == 0 &&
                 http_read_body(conn, BODY_MAX, deadline_in(0), &err) == 0;
    return whole ? 200 : err.status;
}

static int status_for(struct bytes request)
{
    auto_pair pair = pair_with(request);
    return read_request(pair.conn);
}

static void check_request(struct http_conn *conn, const char *target, const char *body)
{
    assert_int_equal(read_request(conn), 200);
    assert_string_equal(buf_text(&conn->target), target);
    assert_string_equal(buf_text(&conn->body), body);
}

static const char pipeline[] =
    "POST /a?b HTTP/1.1\r\nContent-Length: 3\r\nOld: 1\r\n\r\none" CHUNKED
    "2;name=value\r\ntw\r\nA\r\no and\r\nsix\r\n0\r\nAuthorization: late\r\n\r\n"
    "GET /c HTTP/1.1\r\nConnection: close\r\n\r\n";

static void pipelined_requests_survive_any_split(void **state)
{
    for (size_t split = 0; split < sizeof pipeline; split++) {
        auto_pair pair = pair_with(bytes_of_text(pipeline + split));
        /* As if an earlier read had ended there. */
        buf_add(&pair.conn->input, pipeline, split);
        check_request(pair.conn, "/a?b", "one");
        assert_true(pair.conn->keep_alive);
        check_request(pair.conn, "/", "two and\r\nsix");
        assert_null(http_header(pair.conn, "old"));
        assert_null(http_header(pair.conn, "authorization"));
        check_request(pair.conn, "/c", "");
        assert_false(pair.conn->keep_alive);
        assert_false(http_await_message(pair.conn, deadline_in(0)));
    }
}

static void header_values(void **state)
{
    auto_pair pair = pair_with(BYTES(
        "GET / HTTP/1.1\r\nEmpty:\r\nBlank: \t \r\nName: \t a  b \t\r\nname: 2\r\nLast:\r\n\r\n"));
    check_request(pair.conn, "/", "");
    assert_string_equal(http_header(pair.conn, "empty"), "");
    assert_string_equal(http_header(pair.conn, "blank"), "");
    assert_string_equal(http_header(pair.conn, "NAME"), "a  b");
    assert_string_equal(http_header(pair.conn, "last"), "");
    assert_null(http_header(pair.conn, "2"));
}

/* Java's client and `curl --http2` offer this with every request. */
static void an_offer_to_upgrade_is_ignored(void **state)
{
#define OFFER POST "Connection: Upgrade\r\nUpgrade: h2c\r\n"
    auto_pair pair = pair_with(BYTES(OFFER "\r\n" OFFER "Content-Length: 2\r\n\r\nhi" POST "\r\n"));
    check_request(pair.conn, "/", "");
    check_request(pair.conn, "/", "hi");
    check_request(pair.conn, "/", "");
}

static void ambiguous_requests_are_refused(void **state)
{
    static const struct bytes cases[] = {
        BYTES_INIT("GET / HTTP/1.1\n\n"),
        BYTES_INIT(POST "A: 1\nB: 2\r\n\r\n"),
        BYTES_INIT(POST "A: 1\rB: 2\r\n\r\n"),
        BYTES_INIT(POST "A: 1\r\r\n\r\n"),
        BYTES_INIT(POST "A: 1\0B\r\n\r\n"),
        BYTES_INIT(POST "Content-Length : 1\r\n\r\nx"),
        BYTES_INIT(POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx"),
        BYTES_INIT(POST "Content-Length: -1\r\n\r\n"),
        BYTES_INIT(POST "Content-Length: 18446744073709551617\r\n\r\nx"),
        BYTES_INIT(POST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(POST "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "g\r\n"),
        BYTES_INIT(CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n"),
        BYTES_INIT(CHUNKED "1\nx\r\n0\r\n\r\n"),
        BYTES_INIT("\r\n\r\n"),
        BYTES_INIT("\x16\3\1 hello\r\n\r\n"),
    };
    for (EACH(it, cases)) {
        int status = status_for(*it);
        check(status == 400, "status %d for %s", status, (const char *)it->at);
    }
}

static void a_chunk_longer_than_its_size_is_refused(void **state)
{
    assert_int_equal(status_for(BYTES(CHUNKED "1\r\nxyz0\r\n\r\n")), 400);
}

static void limits_are_exact(void **state)
{
    for (size_t over = 0; over <= 1; over++) {
        auto_buf head = {0};
        buf_add_text(&head, POST "A: ");
        add_repeated(&head, 'a', HTTP_HEAD_MAX - head.len - 4 + over);
        buf_add_text(&head, "\r\n\r\n");
        assert_int_equal(status_for(buf_bytes(&head)), over ? 431 : 200);

        int len = BODY_MAX + (int)over;
        const char *sized = PATH(POST "Content-Length: %d\r\n\r\n%*s", len, len, "");
        const char *chunked = PATH(CHUNKED "%x\r\n%*s\r\n0\r\n\r\n", len, len, "");
        assert_int_equal(status_for(bytes_of_text(sized)), over ? 413 : 200);
        assert_int_equal(status_for(bytes_of_text(chunked)), over ? 413 : 200);
    }
    assert_int_equal(status_for(BYTES(POST "Content-Length: 99999999999\r\n\r\n")), 413);
}

static void a_cut_request_is_never_whole(void **state)
{
    static const char *const requests[] = {POST "Content-Length: 2\r\n\r\nhi",
                                           CHUNKED "2\r\nhi\r\n0\r\nA: b\r\n\r\n"};
    for (EACH(it, requests)) {
        for (size_t len = 0; len < strlen(*it); len++) {
            assert_int_equal(status_for(bytes_of(*it, len)), 408);
            auto_pair pair = pair_with(bytes_of(*it, len));
            assert_ok(shutdown(pair.peer, SHUT_WR));
            assert_int_equal(read_request(pair.conn), 400);
            assert_string_equal(err.code, "connection_closed");
        }
    }
}

static const char *body_of(const struct http_conn *conn)
{
    return (char *)must(strstr(buf_text(&conn->output), "\r\n\r\n")) + 4;
}

static void replies_say_when_they_close(void **state)
{
    static const struct {
        const char *request, *body;
        bool closes;
    } cases[] = {
        {POST "\r\n", "no", false},
        {"HEAD / HTTP/1.1\r\n\r\n", "", false},
        {POST "Connection: close\r\n\r\n", "no", true},
        {"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "no", true},
        {POST "Content-Length: 99\r\n\r\nunread", "no", true},
        {"nonsense\r\n\r\n", "no", true},
    };
    for (EACH(it, cases)) {
        auto_pair pair = pair_with(bytes_of_text(it->request));
        read_request(pair.conn);
        http_reply(pair.conn, 429, "text/plain", "Retry-After: 1\r\n", BYTES("no"));
        const char *reply = buf_text(&pair.conn->output);
        assert_non_null(text_after(reply, "HTTP/1.1 429 Too Many Requests\r\n"));
        assert_contains(reply, "\r\nRetry-After: 1\r\n");
        assert_contains(reply, "\r\nContent-Length: 2\r\n");
        assert_string_equal(body_of(pair.conn), it->body);
        assert_int_equal(strstr(reply, "\r\nConnection: close\r\n") != NULL, it->closes);
        assert_int_equal(pair.conn->keep_alive, !it->closes);
    }
}

static void streams_are_chunked_only_for_http_1_1(void **state)
{
    for (int minor = 0; minor <= 1; minor++) {
        auto_pair pair = pair_with(bytes_of_text(PATH("GET / HTTP/1.%d\r\n\r\n", minor)));
        check_request(pair.conn, "/", "");
        http_stream_begin(pair.conn, "text/plain");
        http_stream_add(pair.conn, bytes_of(NULL, 0));
        http_stream_add(pair.conn, BYTES("0123456789"));
        http_stream_end(pair.conn);
        assert_string_equal(body_of(pair.conn),
                            minor ? "a\r\n0123456789\r\n0\r\n\r\n" : "0123456789");
        assert_int_equal(pair.conn->keep_alive, minor);
        if (minor) {
            assert_ok(http_flush(pair.conn, SOON));
            auto_conn client = http_conn_new(fd_take(&pair.peer), HTTP_RESPONSE);
            check_request(client, "OK", "0123456789");
        }
    }
}

/* RFC 9110, 10.1.1: an HTTP/1.0 client would take it for the final response. */
static void only_http_1_1_is_told_to_continue(void **state)
{
    for (int minor = 1; minor >= 0; minor--) {
        auto_pair pair = pair_with(bytes_of_text(
            PATH("POST / HTTP/1.%d\r\nExpect: 100-Continue\r\nContent-Length: 1\r\n\r\n", minor)));
        assert_ok(http_read_head(pair.conn, SOON, &err));
        http_continue(pair.conn);
        char sent[64] = {0};
        recv(pair.peer, sent, sizeof sent - 1, 0);
        assert_string_equal(sent, minor ? "HTTP/1.1 100 Continue\r\n\r\n" : "");
    }
}

static void a_failed_flush_ends_the_connection(void **state)
{
    signal(SIGPIPE, SIG_IGN);
    auto_pair pair = pair_with(BYTES(POST "\r\n"));
    check_request(pair.conn, "/", "");
    fd_drop(&pair.peer);
    http_reply(pair.conn, 200, "text/plain", "", BYTES(""));
    assert_errno(http_flush(pair.conn, SOON), EPIPE);
    assert_false(pair.conn->keep_alive);
}

RUN_TESTS(TEST(pipelined_requests_survive_any_split), TEST(header_values),
          TEST(an_offer_to_upgrade_is_ignored), TEST(ambiguous_requests_are_refused),
          TEST(a_chunk_longer_than_its_size_is_refused), TEST(limits_are_exact),
          TEST(a_cut_request_is_never_whole), TEST(replies_say_when_they_close),
          TEST(streams_are_chunked_only_for_http_1_1), TEST(only_http_1_1_is_told_to_continue),
          TEST(a_failed_flush_ends_the_connection))
