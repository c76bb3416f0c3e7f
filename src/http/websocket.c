#include "http/websocket.h"

#include <openssl/evp.h>
#include <strings.h>
#include <wslay/wslay.h>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"
#include "http/field_list.h"
#include "http/outbound.h"
#include "http/reply.h"

#define KEY_BYTES 16
#define REASON_MAX 123
/* Pongs are queued by the library, so a peer that pings and never reads must meet a limit. */
#define QUEUED_MESSAGES_MAX 65536

struct websocket {
    struct http_conn *conn;
    wslay_event_context_ptr context;
    struct buf inbox; /* for each message: is_text (1), length (4), data */
    size_t taken;
    bool broken;
};

static ssize_t transferred(wslay_event_context_ptr context, ssize_t n)
{
    if (n <= 0)
        wslay_event_set_error(context, n < 0 && errno == EAGAIN ? WSLAY_ERR_WOULDBLOCK
                                                                : WSLAY_ERR_CALLBACK_FAILURE);
    return n <= 0 ? -1 : n;
}

static ssize_t on_read(wslay_event_context_ptr context, uint8_t *into, size_t len, int flags,
                       void *user)
{
    struct websocket *socket = user;
    struct buf *early = &socket->conn->input;
    /* The library reads until told to stop, so that is how a slow consumer holds the peer back. */
    if (socket->inbox.len > 0 || wslay_event_get_queued_msg_count(context) > QUEUED_MESSAGES_MAX) {
        errno = socket->inbox.len > 0 ? EAGAIN : ENOBUFS;
        return transferred(context, -1);
    }
    if (early->len == 0)
        return transferred(context, http_receive(socket->conn, into, len, &(short){0}));
    len = MIN(len, early->len);
    memcpy(into, early->data, len);
    buf_consume(early, len);
    return (ssize_t)len;
}

static ssize_t on_write(wslay_event_context_ptr context, const uint8_t *data, size_t len, int flags,
                        void *user)
{
    struct websocket *socket = user;
    return transferred(context, http_transmit(socket->conn, data, len, &(short){0}));
}

static int on_mask(wslay_event_context_ptr context, uint8_t *into, size_t len, void *user)
{
    random_fill(into, len);
    return 0;
}

static void on_message(wslay_event_context_ptr context,
                       const struct wslay_event_on_msg_recv_arg *message, void *user)
{
    struct websocket *socket = user;
    if (wslay_is_ctrl_frame(message->opcode))
        return;
    buf_add_uint(&socket->inbox, 1, message->opcode == WSLAY_TEXT_FRAME);
    buf_add_uint(&socket->inbox, 4, message->msg_length);
    buf_add(&socket->inbox, message->msg, message->msg_length);
}

static struct websocket *websocket_new(struct http_conn *conn, bool serves)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_read,
        .send_callback = on_write,
        .genmask_callback = on_mask,
        .on_msg_recv_callback = on_message,
    };
    struct websocket *socket = NEW(struct websocket);
    socket->conn = conn;
    conn->keep_alive = false;
    if ((serves ? wslay_event_context_server_init
                : wslay_event_context_client_init)(&socket->context, &callbacks, socket) != 0)
        abort();
    wslay_event_config_set_max_recv_msg_length(socket->context, WEBSOCKET_MESSAGE_MAX);
    return socket;
}

void websocket_free(struct websocket **pointer)
{
    struct websocket *socket = TAKE(*pointer);
    if (!socket)
        return;
    wslay_event_context_free(socket->context);
    buf_free(&socket->inbox);
    free(socket);
}

/* RFC 6455, section 4.2.2. */
static void add_acceptance(const char *key, struct buf *out)
{
    auto_buf text = {0};
    buf_printf(&text, "%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    EVP_Digest(text.data, text.len, hash, &len, EVP_sha1(), NULL);
    base64_encode(bytes_of(hash, len), out);
}

static bool header_is(const struct http_conn *conn, const char *name, const char *wanted)
{
    auto_buf value = {0};
    return fields_join(&conn->headers, name, &value) == 1 &&
           strcasecmp(buf_text(&value), wanted) == 0;
}

static bool asks_for_websocket(const struct http_conn *conn)
{
    return conn->parser.method == HTTP_GET && http_speaks_1_1(conn) && conn->message_done &&
           http_header(conn, "host") && fields_list_has(&conn->headers, "connection", "upgrade") &&
           fields_list_has(&conn->headers, "upgrade", "websocket") &&
           header_is(conn, "sec-websocket-version", "13");
}

struct websocket *websocket_accept(struct http_conn *conn, struct error *err)
{
    const char *key = http_header(conn, "sec-websocket-key");
    auto_buf decoded = {0};
    if (!asks_for_websocket(conn) || !key || !base64_decode(bytes_of_text(key), &decoded) ||
        decoded.len != KEY_BYTES) {
        error_set(err, 400, "bad_request", "this route needs a WebSocket upgrade, version 13");
        return NULL;
    }
    buf_add_text(&conn->output, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                                "Connection: Upgrade\r\nSec-WebSocket-Accept: ");
    add_acceptance(key, &conn->output);
    buf_add_text(&conn->output, "\r\n");
    http_add_request_id(conn);
    buf_add_text(&conn->output, "\r\n");
    struct websocket *socket = websocket_new(conn, true);
    socket->broken = http_flush(conn, deadline_in(10000)) < 0;
    return socket;
}

/* We offer no extension and no subprotocol, so a server may choose none. */
static bool grants_websocket(const struct http_conn *conn, const char *acceptance)
{
    const char *answer = http_header(conn, "sec-websocket-accept");
    const char *extensions = http_header(conn, "sec-websocket-extensions");
    const char *protocol = http_header(conn, "sec-websocket-protocol");
    return conn->parser.status_code == 101 && header_is(conn, "upgrade", "websocket") &&
           fields_list_has(&conn->headers, "connection", "upgrade") && answer &&
           text_equal(answer, acceptance) && !(extensions && *extensions) &&
           !(protocol && *protocol);
}

struct websocket *websocket_connect(struct http_conn *conn, int64_t deadline, struct error *err)
{
    uint8_t random[KEY_BYTES];
    random_fill(random, sizeof random);
    auto_buf key = {0};
    auto_buf acceptance = {0};
    base64_encode(bytes_of(random, sizeof random), &key);
    add_acceptance(key.data, &acceptance);
    buf_printf(&conn->output,
               "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
               "Sec-WebSocket-Key: %s\r\n\r\n",
               key.data);
    http_flush(conn, deadline);
    if (http_read_final_head(conn, true, deadline, err) < 0)
        return NULL;
    if (grants_websocket(conn, acceptance.data))
        return websocket_new(conn, false);
    error_set(err, 500, "internal", "the server answered %d, and opened no WebSocket",
              conn->parser.status_code);
    return NULL;
}

int websocket_receive(struct websocket *socket, struct websocket_message *ret)
{
    if (socket->taken == socket->inbox.len) {
        buf_clear(&socket->inbox);
        socket->taken = 0;
        bool has_failed = socket->broken || wslay_event_recv(socket->context) != 0;
        /* First, since a malformed frame is answered with a close. */
        websocket_flush(socket);
        socket->broken |= has_failed;
    }
    struct bytes rest = buf_bytes(&socket->inbox), before;
    uint64_t is_text;
    uint32_t len;
    if (!bytes_take(&rest, socket->taken, &before) || !bytes_take_uint(&rest, 1, &is_text) ||
        !bytes_take_u32(&rest, &len) || !bytes_take(&rest, len, &ret->data))
        return socket->broken || !wslay_event_want_read(socket->context) ? -1 : 0;
    ret->is_text = is_text;
    socket->taken = socket->inbox.len - rest.len;
    return 1;
}

ssize_t websocket_flush(struct websocket *socket)
{
    socket->broken = socket->broken || wslay_event_send(socket->context) != 0;
    return socket->broken ? -1 : (ssize_t)wslay_event_get_queued_msg_length(socket->context);
}

static void queue(struct websocket *socket, uint8_t opcode, struct bytes data)
{
    wslay_event_queue_msg(socket->context, &(struct wslay_event_msg){opcode, data.at, data.len});
    websocket_flush(socket);
}

void websocket_send(struct websocket *socket, bool is_text, struct bytes data)
{
    queue(socket, is_text ? WSLAY_TEXT_FRAME : WSLAY_BINARY_FRAME, data);
}

void websocket_ping(struct websocket *socket)
{
    queue(socket, WSLAY_PING, bytes_of_text(""));
}

struct pollfd websocket_pollfd(const struct websocket *socket, bool wants_input)
{
    short events = wants_input ? POLLIN : POLLRDHUP;
    if (wslay_event_want_write(socket->context))
        events |= POLLOUT;
    return (struct pollfd){socket->conn->fd, events, 0};
}

void websocket_close(struct websocket *socket, uint16_t code, const char *reason, int64_t deadline)
{
    /* The library sends a close frame ahead of other messages, so those go first. */
    while (websocket_flush(socket) >= 0 && wslay_event_want_write(socket->context) &&
           io_wait(socket->conn->fd, POLLOUT, deadline) == 0)
        continue;
    char brief[REASON_MAX + 1];
    TEXT_COPY(brief, reason);
    text_make_printable(brief);
    wslay_event_queue_close(socket->context, code, (const uint8_t *)brief, strlen(brief));

    struct websocket_message ignored;
    for (int found; (found = websocket_receive(socket, &ignored)) >= 0;) {
        struct pollfd wanted = websocket_pollfd(socket, true);
        if (monotonic_ms() >= deadline ||
            (found == 0 && io_wait(wanted.fd, wanted.events, deadline) < 0))
            return;
    }
}
