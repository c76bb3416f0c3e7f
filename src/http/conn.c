#include "http/conn.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/text.h"
#include "http/field_list.h"
#include "http/tls.h"

#define READ_SIZE (64 * KIB)

static struct http_conn *conn_of(llhttp_t *parser)
{
    return parser->data;
}

static int on_target(llhttp_t *parser, const char *at, size_t len)
{
    buf_add(&conn_of(parser)->target, at, len);
    return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
    collector_add_name(&conn_of(parser)->fields, at, len);
    return 0;
}

static int on_name_end(llhttp_t *parser)
{
    collector_end_name(&conn_of(parser)->fields);
    return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
    collector_add_value(&conn_of(parser)->fields, at, len);
    return 0;
}

static int on_head_end(llhttp_t *parser)
{
    struct http_conn *conn = conn_of(parser);
    /* Trailers are dropped. */
    collector_end_section(&conn->fields, NULL);
    conn->head_done = true;
    conn->keep_alive = llhttp_should_keep_alive(parser);
    return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    buf_add(&conn_of(parser)->body, at, len);
    return 0;
}

static int on_message_end(llhttp_t *parser)
{
    conn_of(parser)->message_done = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_target,
    .on_status = on_target,
    .on_header_field = on_name,
    .on_header_field_complete = on_name_end,
    .on_header_value = on_value,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_message_end,
};

struct http_conn *http_conn_new(int fd, llhttp_type_t reads)
{
    struct http_conn *conn = NEW(struct http_conn);
    conn->fd = fd;
    conn->head_max = HTTP_HEAD_MAX;
    llhttp_init(&conn->parser, reads, &callbacks);
    conn->parser.data = conn;
    return conn;
}

void http_conn_free(struct http_conn **pointer)
{
    struct http_conn *conn = TAKE(*pointer);
    if (!conn)
        return;
    tls_close(&conn->tls);
    fd_drop(&conn->fd);
    json_decref(conn->envelope);
    struct buf *buffers[] = {&conn->input, &conn->output, &conn->target, &conn->headers,
                             &conn->body};
    for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
        buf_free(buffers[i]);
    free(conn);
}

ssize_t http_receive(struct http_conn *conn, void *into, size_t len, short *ret_events)
{
    *ret_events = POLLIN;
    return conn->tls ? tls_read(conn->tls, into, len, ret_events) : read(conn->fd, into, len);
}

ssize_t http_transmit(struct http_conn *conn, const void *data, size_t len, short *ret_events)
{
    *ret_events = POLLOUT;
    return conn->tls ? tls_write(conn->tls, data, len, ret_events)
                     : send(conn->fd, data, len, MSG_NOSIGNAL);
}

static int fill(struct http_conn *conn, int64_t deadline, struct error *err)
{
    char *room = buf_reserve(&conn->input, READ_SIZE);
    short events;
    ssize_t n;
    while ((n = http_receive(conn, room, READ_SIZE, &events)) < 0 && errno == EAGAIN &&
           io_wait(conn->fd, events, deadline) == 0)
        continue;
    buf_grew(&conn->input, (size_t)MAX(n, 0));
    if (n < 0 && errno == ETIMEDOUT)
        return fail(err, 408, "request_timeout", "the message did not arrive in time");
    return n > 0 ? 0 : fail(err, 400, "connection_closed", "the connection closed too early");
}

/* Parses up to `len` bytes of the input, but not past the end of the message. */
static int parse(struct http_conn *conn, size_t len, struct error *err)
{
    llhttp_errno_t result = llhttp_execute(&conn->parser, conn->input.data, len);
    if (result == HPE_PAUSED)
        len = (size_t)(llhttp_get_error_pos(&conn->parser) - conn->input.data);
    else if (result != HPE_OK)
        return fail_input(err, "malformed HTTP: %s", llhttp_get_error_reason(&conn->parser));
    buf_consume(&conn->input, len);
    return 0;
}

bool http_await_message(struct http_conn *conn, int64_t deadline)
{
    struct error ignored;
    return conn->input.len > 0 || fill(conn, deadline, &ignored) == 0;
}

/*
 * Returns the length of the head, or 0 if it is not all there. Old llhttp releases take a bare CR
 * or LF for a line's end, which lets two parsers disagree, so those are refused here.
 */
static ssize_t measure_head(const struct http_conn *conn, size_t *checked, struct error *err)
{
    const struct buf *input = &conn->input;
    for (size_t i = *checked; i < input->len; i = ++*checked) {
        if (i >= conn->head_max)
            return fail(err, 431, "headers_too_large", "the headers are over %zu bytes",
                        conn->head_max);
        if ((input->data[i] == '\n') != (i > 0 && input->data[i - 1] == '\r'))
            return fail_input(err, "malformed HTTP: a line does not end in CRLF");
        if (i >= 3 && memcmp(input->data + i - 3, "\r\n\r\n", 4) == 0)
            return (ssize_t)i + 1;
    }
    return 0;
}

int http_read_head(struct http_conn *conn, int64_t deadline, struct error *err)
{
    llhttp_reset(&conn->parser);
    buf_clear(&conn->target);
    buf_clear(&conn->headers);
    buf_free(&conn->body);
    json_decref(TAKE(conn->envelope));
    conn->fields = (struct field_collector){.into = &conn->headers};
    conn->continued = conn->head_done = conn->message_done = conn->keep_alive = false;
    *conn->request_id = '\0';
    conn->status = 0;

    ssize_t len;
    for (size_t checked = 0; (len = measure_head(conn, &checked, err)) == 0;)
        if (fill(conn, deadline, err) < 0)
            return -1;
    if (len < 0 || parse(conn, (size_t)len, err) < 0)
        return -1;
    return conn->head_done ? 0 : fail_input(err, "malformed HTTP: there is no request line");
}

const char *http_header(const struct http_conn *conn, const char *name)
{
    return fields_find(&conn->headers, name);
}

int http_read_more(struct http_conn *conn, int64_t deadline, struct error *err)
{
    size_t before = conn->body.len;
    while (conn->body.len == before && !conn->message_done)
        if ((conn->input.len == 0 && fill(conn, deadline, err) < 0) ||
            parse(conn, conn->input.len, err) < 0)
            return -1;
    return conn->body.len > before;
}

int http_check_body_size(const struct http_conn *conn, size_t max, struct error *err)
{
    const char *header = http_header(conn, "content-length");
    int64_t announced;
    if (conn->body.len > max || (header && !text_to_int(header, 0, (int64_t)max, &announced)))
        return fail(err, 413, "payload_too_large", "the body is over %zu bytes", max);
    return 0;
}

int http_read_body(struct http_conn *conn, size_t max, int64_t deadline, struct error *err)
{
    while (http_check_body_size(conn, max, err) == 0) {
        int more = http_read_more(conn, deadline, err);
        if (more <= 0)
            return more;
    }
    return -1;
}

int http_flush(struct http_conn *conn, int64_t deadline)
{
    struct bytes rest = buf_bytes(&conn->output), sent;
    for (short events; rest.len > 0;) {
        ssize_t n = http_transmit(conn, rest.at, rest.len, &events);
        if (n >= 0)
            bytes_take(&rest, (size_t)n, &sent);
        else if (errno != EAGAIN || io_wait(conn->fd, events, deadline) < 0)
            break;
    }
    buf_clear(&conn->output);
    conn->keep_alive &= rest.len == 0;
    return rest.len == 0 ? 0 : -1;
}
