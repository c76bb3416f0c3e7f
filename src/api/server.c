#include "api/server.h"

#include <stdatomic.h>

#include "api/call.h"
#include "api/router.h"
#include "http/reply.h"
#include "http/tcp.h"
#include "http/tls.h"

#define CONNECTIONS_MAX 2048
#define HEAD_MS 10000
#define IDLE_MS 120000
#define REPLY_MS 30000

static atomic_int connections;

struct connection {
    struct core *core;
    struct http_conn *conn;
    SSL_CTX *tls;
};

static void serve_requests(struct core *core, struct http_conn *conn)
{
    for (int64_t patience = HEAD_MS; http_await_message(conn, deadline_in(patience));
         patience = IDLE_MS) {
        struct error err;
        if (http_read_head(conn, deadline_in(HEAD_MS), &err) < 0)
            call_reply_error(&(struct call){.conn = conn}, &err, NULL);
        else
            router_serve(core, conn);
        if (http_flush(conn, deadline_in(REPLY_MS)) < 0 || !conn->keep_alive) {
            http_linger(conn);
            return;
        }
    }
}

static void *serve_connection(void *argument)
{
    auto_free struct connection *connection = argument;
    auto_conn conn = connection->conn;
    if (!connection->tls ||
        (conn->tls = tls_accept(connection->tls, conn->fd, deadline_in(HEAD_MS))))
        serve_requests(connection->core, conn);
    connections--;
    return NULL;
}

void server_accept(struct core *core, int listener, SSL_CTX *tls)
{
    int fd = tcp_accept(listener);
    if (fd < 0) {
        /* The connection stays in the queue, so do not spin on it. */
        if (errno == EMFILE || errno == ENFILE)
            sleep_ms(50);
        return;
    }
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){core, http_conn_new(fd, HTTP_REQUEST), tls};
    if (++connections <= CONNECTIONS_MAX && thread_start(serve_connection, connection, NULL) == 0)
        return;

    struct error err;
    error_set(&err, 429, "too_many_connections", "the server has no room for another connection");
    call_reply_error(&(struct call){.conn = connection->conn}, &err, NULL);
    if (!tls)
        http_flush(connection->conn, 0);
    http_conn_free(&connection->conn);
    free(connection);
    connections--;
}
