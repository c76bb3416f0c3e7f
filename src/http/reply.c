#include "http/reply.h"

#include <strings.h>
#include <sys/socket.h>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"
#include "http/tls.h"

#define LINGER_MS 2000
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:=+/"

static const char *phrase_of(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {302, "Found"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "Internal Server Error";
}

bool http_speaks_1_1(const struct http_conn *conn)
{
    return conn->parser.http_major == 1 && conn->parser.http_minor >= 1;
}

/* These ids are no secrets, so their randomness can wait in memory, and save a system call each. */
static void generate_request_id(char out[ID_SIZE])
{
    static _Thread_local uint8_t stock[16][ID_DIGITS / 2];
    static _Thread_local size_t left;
    if (left == 0) {
        random_fill(stock, sizeof stock);
        left = ARRAY_LEN(stock);
    }
    hex_encode(bytes_of(stock[--left], sizeof *stock), stpcpy(out, "req_"));
}

const char *http_name_request(struct http_conn *conn)
{
    if (*conn->request_id)
        return conn->request_id;
    const char *given = conn->head_done ? http_header(conn, "x-request-id") : NULL;
    if (!given || !*given || given[strspn(given, ID_CHARACTERS)] ||
        !TEXT_COPY(conn->request_id, given))
        generate_request_id(conn->request_id);
    return conn->request_id;
}

void http_add_request_id(struct http_conn *conn)
{
    if (*conn->request_id)
        buf_printf(&conn->output, "X-Request-Id: %s\r\n", conn->request_id);
}

static void add_head(struct http_conn *conn, int status, const char *type)
{
    /* What is left of an unread request would be taken for the next one. */
    conn->keep_alive &= conn->message_done && http_speaks_1_1(conn);
    buf_printf(&conn->output,
               "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nCache-Control: no-store\r\n"
               "X-Content-Type-Options: nosniff\r\n%s",
               status, phrase_of(status), type, conn->keep_alive ? "" : "Connection: close\r\n");
    /* A WebSocket client that is refused must learn which version to try. */
    if (status == 400 && conn->head_done && http_header(conn, "sec-websocket-version"))
        buf_add_text(&conn->output, "Sec-WebSocket-Version: 13\r\n");
    http_add_request_id(conn);
    conn->status = status;
}

void http_reply(struct http_conn *conn, int status, const char *type, const char *extra,
                struct bytes body)
{
    add_head(conn, status, type);
    buf_printf(&conn->output, "%sContent-Length: %zu\r\n\r\n", extra, body.len);
    if (!conn->head_done || conn->parser.method != HTTP_HEAD)
        buf_add(&conn->output, body.at, body.len);
}

void http_stream_begin(struct http_conn *conn, const char *type)
{
    conn->chunked_output = http_speaks_1_1(conn);
    add_head(conn, 200, type);
    buf_add_text(&conn->output,
                 conn->chunked_output ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

void http_stream_add(struct http_conn *conn, struct bytes data)
{
    bool framed = conn->chunked_output && data.len > 0;
    if (framed)
        buf_printf(&conn->output, "%zx\r\n", data.len);
    buf_add(&conn->output, data.at, data.len);
    if (framed)
        buf_add_text(&conn->output, "\r\n");
}

void http_stream_end(struct http_conn *conn)
{
    if (conn->chunked_output)
        buf_add_text(&conn->output, "0\r\n\r\n");
}

bool http_awaits_leave(const struct http_conn *conn)
{
    const char *expect = http_header(conn, "expect");
    return expect && strcasecmp(expect, "100-continue") == 0 && http_speaks_1_1(conn) &&
           !conn->message_done && !conn->continued;
}

void http_continue(struct http_conn *conn)
{
    if (!http_awaits_leave(conn))
        return;
    conn->continued = true;
    buf_add_text(&conn->output, "HTTP/1.1 100 Continue\r\n\r\n");
    http_flush(conn, deadline_in(LINGER_MS));
}

void http_linger(struct http_conn *conn)
{
    tls_close(&conn->tls);
    shutdown(conn->fd, SHUT_WR);
    int64_t deadline = deadline_in(LINGER_MS);
    do
        buf_clear(&conn->input);
    while (!conn->message_done && monotonic_ms() < deadline &&
           io_read_some(conn->fd, &conn->input, 64 * KIB, deadline) > 0);
}
