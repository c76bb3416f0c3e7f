/* A request's way through another node. Published ports have end-to-end tests for the rest. */
#include "unit.h"

#include <sys/socket.h>

#include "http/envelope.h"
#include "http/exchange.h"
#include "http/heads.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define ENVELOPE "Sandlot-Envelope: {\"address\":\"192.0.2.7\",\"tls\":true}\r\n"

static struct error err;

/* Each write is one packet, so a test sees how many there were. */
struct side {
    struct http_conn *conn;
    int far;
};

static void side_close(struct side *side)
{
    http_conn_free(&side->conn);
    fd_drop(&side->far);
}

#define auto_side CLEANUP(side_close) struct side

static struct side side_that_sent(llhttp_type_t reads, const char *text)
{
    int fds[2];
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds));
    if (*text)
        assert_ok(io_write_all(fds[1], bytes_of_text(text), SOON));
    struct side side = {http_conn_new(fds[0], reads), fds[1]};
    if (reads == HTTP_REQUEST)
        assert_ok(http_read_head(side.conn, SOON, &err));
    return side;
}

static void assert_next_write(const struct side *side, const char *expected)
{
    auto_buf packet = {0};
    io_read_some(side->far, &packet, 4 * KIB, 0);
    assert_string_equal(buf_text(&packet), expected);
}

static enum exchange_end pass(const struct side *client, const struct side *node)
{
    auto_json *envelope = parse_json("{'address': '192.0.2.7', 'tls': true}");
    assert_ok(head_pass_request(client->conn, envelope, NULL, node->conn, &err));
    return exchange_run(client->conn, node->conn, &err);
}

static void each_message_is_one_write(void **state)
{
    auto_side client = side_that_sent(
        HTTP_REQUEST, "POST /a?b HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}");
    auto_side node = side_that_sent(HTTP_RESPONSE, OK CHUNKED "1\r\na\r\n1\r\nb\r\n0\r\n\r\n");
    assert_int_equal(pass(&client, &node), EXCHANGE_DONE);
    assert_next_write(&node,
                      "POST /a?b HTTP/1.1\r\n" ENVELOPE "Host: h\r\nContent-Length: 2\r\n\r\n{}");
    assert_next_write(&client, OK CHUNKED "2\r\nab\r\n0\r\n\r\n");
    assert_true(node.conn->keep_alive && client.conn->keep_alive);
}

static void a_connection_in_doubt_is_not_kept(void **state)
{
    static const struct {
        const char *request, *response;
    } cases[] = {
        {"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf", OK "Content-Length: 0\r\n\r\n"},
        {"GET / HTTP/1.1\r\n\r\n", OK "Content-Length: 0\r\n\r\nmore"},
        {"GET / HTTP/1.1\r\n\r\n", OK "Connection: close\r\nContent-Length: 0\r\n\r\n"},
    };
    for (EACH(it, cases)) {
        auto_side client = side_that_sent(HTTP_REQUEST, it->request);
        auto_side node = side_that_sent(HTTP_RESPONSE, it->response);
        assert_int_equal(pass(&client, &node), EXCHANGE_DONE);
        check(!node.conn->keep_alive, "kept after %s", it->response);
    }
}

static void a_node_that_dies_leaves_no_whole_response(void **state)
{
    static const struct {
        const char *sent, *passed;
        enum exchange_end end;
    } cases[] = {
        {"", "", EXCHANGE_UNANSWERED},
        {OK, "", EXCHANGE_UNANSWERED},
        {OK CHUNKED "1\r\na\r\n", OK CHUNKED "1\r\na\r\n", EXCHANGE_CUT},
    };
    for (EACH(it, cases)) {
        auto_side client = side_that_sent(HTTP_REQUEST, "GET / HTTP/1.1\r\n\r\n");
        auto_side node = side_that_sent(HTTP_RESPONSE, it->sent);
        assert_ok(shutdown(node.far, SHUT_WR));
        assert_int_equal(pass(&client, &node), it->end);
        assert_next_write(&client, it->passed);
        assert_next_write(&client, "");
    }
}

static void only_the_first_header_is_an_envelope(void **state)
{
    char address[TCP_ADDRESS_SIZE];
    auto_side late = side_that_sent(HTTP_REQUEST, "GET / HTTP/1.1\r\nHost: h\r\n" ENVELOPE "\r\n");
    assert_false(envelope_open(late.conn));

    auto_side side =
        side_that_sent(HTTP_REQUEST, "GET / HTTP/1.1\r\n" ENVELOPE "Sandlot-Envelope: {}\r\n\r\n"
                                     "GET / HTTP/1.1\r\n\r\n");
    assert_false(http_client_uses_tls(side.conn));
    assert_true(envelope_open(side.conn));
    assert_true(http_client_uses_tls(side.conn));
    http_client_address(side.conn, address);
    assert_string_equal(address, "192.0.2.7");
    assert_string_equal(http_header(side.conn, "sandlot-envelope"), "{}");

    assert_ok(http_read_head(side.conn, SOON, &err));
    http_client_address(side.conn, address);
    assert_string_equal(address, "");
}

RUN_TESTS(TEST(each_message_is_one_write), TEST(a_connection_in_doubt_is_not_kept),
          TEST(a_node_that_dies_leaves_no_whole_response),
          TEST(only_the_first_header_is_an_envelope))
