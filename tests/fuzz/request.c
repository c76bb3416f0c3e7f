/* What a client sends: HTTP, routes, queries, each handler's decoding, and WebSocket frames. */
#include "api/handlers.h"
#include "api/image_routes.h"
#include "api/routes.h"
#include "http/envelope.h"
#include "http/websocket.h"
#include "support/fuzz.h"
#include "support/server.h"

#define CALLS_MAX 4

/* These wait for someone else, run a program, or fill the socket. */
static bool takes_long(const struct http_conn *conn)
{
    static const char *const endings[] = {"/backup", "/import", "/images/update", "/storage/fsck"};
    auto_free char *target = must(strdup(buf_text(&conn->target)));
    char *query = target;
    const char *params[CALL_PARAMS_MAX];
    const struct route *route =
        route_find(conn->parser.method, strsep(&query, "?"), params, &(struct error){0});
    for (size_t i = 0; route && i < ARRAY_LEN(endings); i++)
        if (strstr(route->pattern, endings[i]))
            return true;
    return route && route->handle == handle_approval_get && query;
}

static void serve(struct bytes stream, bool is_admin)
{
    struct error err;
    auto_fd peer = -1;
    auto_conn conn = http_conn_new(fuzz_socket(stream, &peer), HTTP_REQUEST);
    do {
        if (!http_await_message(conn, 0))
            return;
        if (http_read_head(conn, 0, &err) < 0) {
            INVARIANT(err.status != 500 && fuzz_is_printable(err.message));
            return;
        }
        if (takes_long(conn))
            return;
        if (is_admin) {
            buf_add_terminated(&conn->headers, "authorization");
            buf_add_text(&conn->headers, "Bearer ");
            buf_add_terminated(&conn->headers, server_admin_secret.data);
        }
        server_answer(conn);
    } while (conn->keep_alive);
}

/* For each call a part with its method and target, and one with its body. */
static void fuzz_calls(struct bytes in)
{
    auto_buf stream = {0};
    for (int i = 0; i < CALLS_MAX && in.len > 0; i++) {
        const char *start = fuzz_text(&in);
        struct bytes body = fuzz_part(&in);
        buf_printf(&stream, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n", start,
                   body.len);
        buf_add(&stream, body.at, body.len);
    }
    server_reset();
    serve(buf_bytes(&stream), true);
}

static void fuzz_stream(struct bytes in)
{
    bool is_admin = fuzz_choice(&in, 2);
    serve(in, is_admin);
}

static void fuzz_websocket(struct bytes in)
{
    struct error err;
    auto_fd peer = -1;
    auto_conn conn = http_conn_new(fuzz_socket(in, &peer), HTTP_REQUEST);
    if (http_read_head(conn, 0, &err) < 0)
        return;
    if (envelope_open(conn))
        INVARIANT(json_is_object(conn->envelope));
    auto_websocket socket = websocket_accept(conn, &err);
    if (!socket) {
        IS_REFUSAL(&err);
        return;
    }
    for (struct websocket_message message; websocket_receive(socket, &message) > 0;) {
        INVARIANT(message.data.len <= in.len);
        auto_json *text = json_stringn((const char *)message.data.at ?: "", message.data.len);
        INVARIANT(text || !message.is_text);
        websocket_send(socket, message.is_text, message.data);
    }
    websocket_close(socket, WEBSOCKET_NORMAL, "", 0);
}

FUZZ_TARGET("request", server_open, fuzz_calls, fuzz_stream, fuzz_websocket)
