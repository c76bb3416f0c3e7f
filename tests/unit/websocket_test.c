/* The handshake and the frames of RFC 6455, against a peer that is played byte by byte. */
#include "unit.h"

#include <openssl/sha.h>

#include "base/encoding.h"
#include "base/thread.h"
#include "http/reply.h"
#include "http/request.h"
#include "http/websocket.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n"
#define VERSION "Sec-WebSocket-Version: 13\r\n"
/* The example of section 1.3. */
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define ACCEPTANCE "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
#define SWITCH "HTTP/1.1 101 Switching Protocols\r\n"
/* A mask that changes nothing. */
#define MASK "\0\0\0\0"

struct server {
    struct http_conn *conn;
    struct websocket *socket; /* NULL if it refused */
    int peer;
    struct buf said;
};

static void server_free(struct server *server)
{
    websocket_free(&server->socket);
    http_conn_free(&server->conn);
    fd_drop(&server->peer);
    buf_free(&server->said);
}

#define auto_server CLEANUP(server_free) struct server

static struct bytes hear(struct server *server)
{
    buf_clear(&server->said);
    io_read_some(server->peer, &server->said, 4 * KIB, 0);
    return buf_bytes(&server->said);
}

static struct server serve(const char *head)
{
    struct server server = {0};
    struct error err;
    int ours;
    assert_ok(io_socket_pair(&ours, &server.peer));
    server.conn = http_conn_new(ours, HTTP_REQUEST);
    assert_ok(io_write_all(server.peer, bytes_of_text(PATH("%s\r\n", head)), SOON));
    assert_ok(http_read_head(server.conn, SOON, &err));
    if (!(server.socket = websocket_accept(server.conn, &err))) {
        http_reply(server.conn, err.status, "text/plain", "", BYTES(""));
        assert_ok(http_flush(server.conn, SOON));
    }
    hear(&server);
    return server;
}

static void a_server_takes_only_a_proper_handshake(void **state)
{
    static const char *const cases[][2] = {
        {GET UPGRADE VERSION KEY, ACCEPTANCE},
        {GET "Upgrade: other, WebSocket\r\nConnection: keep-alive, upgrade\r\n" VERSION KEY,
         ACCEPTANCE},
        {GET UPGRADE "Sec-WebSocket-Version: 8\r\n" KEY, VERSION},
        {GET UPGRADE "Sec-WebSocket-Version: 8\r\n" KEY, " 400 "},
        {"GET / HTTP/1.0\r\nHost: h\r\n" UPGRADE VERSION KEY, " 400 "},
        {"POST / HTTP/1.1\r\nHost: h\r\n" UPGRADE VERSION KEY, " 400 "},
        {"GET / HTTP/1.1\r\n" UPGRADE VERSION KEY, " 400 "},
        {GET "Upgrade: websocket\r\n" VERSION KEY, " 400 "},
        {GET UPGRADE VERSION "Sec-WebSocket-Key: c2hvcnQ=\r\n", " 400 "},
    };
    for (EACH(it, cases)) {
        auto_server server = serve((*it)[0]);
        check(strstr(buf_text(&server.said), (*it)[1]) != NULL, "%sgot %s", (*it)[0],
              buf_text(&server.said));
    }
}

static void a_message_may_come_in_parts_around_a_ping(void **state)
{
    auto_server server = serve(GET UPGRADE VERSION KEY);
    /* The cut is inside a character. */
    struct bytes frames = BYTES("\x01\x81" MASK "\xc3\x89\x82" MASK "hi\x80\x81" MASK "\xa9");
    assert_ok(io_write_all(server.peer, frames, SOON));
    struct websocket_message message;
    assert_int_equal(websocket_receive(server.socket, &message), 1);
    assert_true(message.is_text);
    assert_bytes(message.data, BYTES("é"));
    assert_bytes(hear(&server), BYTES("\x8a\x02hi"));
}

static void a_close_or_a_bad_frame_is_answered_with_its_code(void **state)
{
    static const struct {
        struct bytes frame;
        int code; /* 0 for none, which section 7.1.7 allows */
    } cases[] = {
        {BYTES_INIT("\x88\x82" MASK "\x03\xe9"), 1001},
        {BYTES_INIT("\x88\x82" MASK "\x03\xed"), 1002}, /* a code that is never sent */
        {BYTES_INIT("\x82\x01x"), 1002},                /* no mask */
        {BYTES_INIT("\xc2\x80" MASK), 1002},            /* a reserved bit */
        {BYTES_INIT("\x83\x80" MASK), 1002},            /* a reserved opcode */
        {BYTES_INIT("\x80\x80" MASK), 1002},            /* it continues nothing */
        {BYTES_INIT("\x09\x80" MASK), 0},               /* a ping in parts */
        {BYTES_INIT("\x89\xfe\0\x7e" MASK), 0},         /* a long ping */
        {BYTES_INIT("\x81\x81" MASK "\xff"), 1007},
        {BYTES_INIT("\x82\xff\0\0\0\0\0\x10\0\x01" MASK "x"), 1009},
    };
    for (EACH(it, cases)) {
        auto_server server = serve(GET UPGRADE VERSION KEY);
        assert_ok(io_write_all(server.peer, it->frame, SOON));
        int found = websocket_receive(server.socket, &(struct websocket_message){0});
        /* Nothing may follow a close. */
        websocket_send(server.socket, false, BYTES("late"));
        const uint8_t expected[] = {0x88, it->code ? 2 : 0, (uint8_t)(it->code >> 8),
                                    (uint8_t)it->code};
        check(found == -1 && same_bytes(hear(&server), bytes_of(expected, 2 + expected[1])),
              "case %td gave %d", it - cases, found);
    }
}

static void a_long_reason_is_cut_between_characters(void **state)
{
    auto_server server = serve(GET UPGRADE VERSION KEY);
    websocket_close(server.socket, WEBSOCKET_FAILED, PATH("%0122dé", 0), 0);
    assert_bytes(hear(&server), bytes_of_text(PATH("\x88\x7c\x03\xf3%0122d", 0)));
}

struct answer {
    const char *head;
    bool is_signed, is_good;
    int fd;
};

static void *give_answer(void *argument)
{
    const struct answer *answer = argument;
    auto_conn conn = http_conn_new(answer->fd, HTTP_REQUEST);
    if (http_read_head(conn, SOON, &(struct error){0}) < 0)
        return NULL;
    const char *key = answer->is_signed ? http_header(conn, "sec-websocket-key") : "";
    const char *text = PATH("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    uint8_t hash[SHA_DIGEST_LENGTH];
    SHA1((const uint8_t *)text, strlen(text), hash);
    buf_printf(&conn->output, "%sSec-WebSocket-Accept: ", answer->head);
    base64_encode(bytes_of(hash, sizeof hash), &conn->output);
    buf_add_text(&conn->output, "\r\n\r\n");
    http_flush(conn, SOON);
    return NULL;
}

static void a_client_takes_only_a_proper_handshake(void **state)
{
    struct answer cases[] = {
        {SWITCH UPGRADE, true, true},
        {"HTTP/1.1 103 Early Hints\r\n\r\n" SWITCH UPGRADE, true, true},
        {SWITCH UPGRADE, false},
        {SWITCH "Upgrade: websocket\r\n", true},
        {SWITCH "Upgrade: other\r\nConnection: Upgrade\r\n", true},
        {SWITCH UPGRADE "Sec-WebSocket-Extensions: permessage-deflate\r\n", true},
        {SWITCH UPGRADE "Sec-WebSocket-Protocol: chat\r\n", true},
        {"HTTP/1.1 200 OK\r\n" UPGRADE, true},
    };
    for (EACH(it, cases)) {
        int ours;
        pthread_t thread;
        assert_ok(io_socket_pair(&ours, &it->fd));
        assert_ok(thread_start(give_answer, it, &thread));
        auto_conn conn = http_conn_new(ours, HTTP_RESPONSE);
        http_request_begin(conn, "GET", "/", "h");
        auto_websocket socket = websocket_connect(conn, SOON, &(struct error){0});
        pthread_join(thread, NULL);
        check(conn->head_done && (socket != NULL) == it->is_good, "%s", it->head);
    }
}

RUN_TESTS(TEST(a_server_takes_only_a_proper_handshake),
          TEST(a_message_may_come_in_parts_around_a_ping),
          TEST(a_close_or_a_bad_frame_is_answered_with_its_code),
          TEST(a_long_reason_is_cut_between_characters),
          TEST(a_client_takes_only_a_proper_handshake))
