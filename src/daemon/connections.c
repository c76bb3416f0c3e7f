#include "daemon/connections.h"

#include <stdatomic.h>
#include <sys/resource.h>

#include "api/call.h"
#include "api/router.h"
#include "cluster/calls.h"
#include "http/envelope.h"
#include "http/reply.h"
#include "http/tcp.h"
#include "ingress/ingress.h"
#include "peer/links.h"

#define CALLERS_MAX 2048
#define VISITORS_MAX 4096
#define HEAD_MS 10000
#define IDLE_MS 120000
#define REPLY_MS 30000

/*
 * The API's callers and the ports' visitors are counted apart, so that neither can shut the other
 * out. Where a listener serves both, a connection is of the kind that its last request was. What
 * nodes ask for themselves has no limit, so neither can shut that out.
 */
enum kind {
    CALLER,
    VISITOR,
    NODE,
    KINDS
};

static atomic_int counts[KINDS];

struct connection {
    struct core *core;
    struct listener listener;
    struct http_conn *conn;
    struct peer_link *link; /* owns `conn` if it came to the nodes' listener */
    enum kind kind;
};

/* A visitor takes two descriptors, and they all together may take half of ours. */
static int limit_of(enum kind kind)
{
    struct rlimit files = {0};
    if (kind != VISITOR)
        return kind == CALLER ? CALLERS_MAX : INT_MAX;
    getrlimit(RLIMIT_NOFILE, &files);
    return (int)MIN(VISITORS_MAX, files.rlim_cur / 4);
}

/* It counts even if there is no room, until it is closed. */
static bool count_as(struct connection *connection, enum kind kind)
{
    connection->kind = kind;
    return ++counts[kind] <= limit_of(kind);
}

static bool change_kind(struct connection *connection, enum kind kind)
{
    if (kind == connection->kind)
        return true;
    counts[connection->kind]--;
    return count_as(connection, kind);
}

static void refuse(struct http_conn *conn, const struct error *err)
{
    call_reply_error(&(struct call){.conn = conn}, err, NULL);
}

static void refuse_for_room(struct http_conn *conn)
{
    struct error err;
    error_set(&err, 429, "too_many_connections", "the server has no room for another connection");
    conn->keep_alive = false;
    refuse(conn, &err);
}

static json_t *answer_node(void *core, const char *operation, const json_t *request,
                           struct error *err)
{
    return node_answer(core, operation, request, err);
}

/* Returns false if the connection was reset. */
static bool route(struct connection *connection)
{
    struct http_conn *conn = connection->conn;
    const struct listener *listener = &connection->listener;
    if (listener->serves_nodes && !envelope_open(conn)) {
        peer_answer(conn, answer_node, connection->core);
        return true;
    }
    enum kind kind =
        !listener->serves_api || ingress_owns(connection->core, conn) ? VISITOR : CALLER;
    struct error err;
    if (!change_kind(connection, kind)) {
        refuse_for_room(conn);
    } else if (kind == CALLER) {
        router_serve(connection->core, conn);
    } else if (listener->serves_ports) {
        return ingress_serve(connection->core, conn);
    } else {
        error_set(&err, 404, "not_found", "published ports are not served at this address");
        refuse(conn, &err);
    }
    return true;
}

static void serve_requests(struct connection *connection)
{
    struct http_conn *conn = connection->conn;
    for (int64_t patience = HEAD_MS; http_await_message(conn, deadline_in(patience));
         patience = IDLE_MS) {
        struct error err;
        if (http_read_head(conn, deadline_in(HEAD_MS), &err) < 0)
            refuse(conn, &err);
        else if (!route(connection))
            return;
        if (http_flush(conn, deadline_in(REPLY_MS)) < 0 || !conn->keep_alive) {
            http_linger(conn);
            return;
        }
        if (connection->link)
            change_kind(connection, NODE);
    }
}

static void connection_free(struct connection *connection)
{
    if (connection->link)
        peer_link_close(&connection->link);
    else
        http_conn_free(&connection->conn);
    counts[connection->kind]--;
    free(connection);
}

static bool shake_hands(struct connection *connection)
{
    struct http_conn *conn = connection->conn;
    struct certificate *tls = connection->listener.tls;
    if (connection->link)
        return peer_link_verify(connection->link);
    return !tls || (conn->tls = certificate_accept(tls, conn->fd, deadline_in(HEAD_MS)));
}

static void *serve_connection(void *argument)
{
    struct connection *connection = argument;
    if (shake_hands(connection))
        serve_requests(connection);
    connection_free(connection);
    return NULL;
}

void connection_accept(struct core *core, const struct listener *listener)
{
    int fd = tcp_accept(listener->fd);
    if (fd < 0) {
        /* The connection stays in the queue, so do not spin on it. */
        if (errno == EMFILE || errno == ENFILE)
            sleep_ms(50);
        return;
    }
    struct connection *connection = NEW(struct connection);
    struct peer_link *link = listener->serves_nodes ? peer_link_accept(core->peers, fd) : NULL;
    *connection = (struct connection){
        core, *listener, link ? peer_link_conn(link) : http_conn_new(fd, HTTP_REQUEST), link};
    enum kind kind = listener->serves_api ? CALLER : VISITOR;
    if (count_as(connection, link ? NODE : kind) &&
        thread_start(serve_connection, connection, NULL) == 0)
        return;

    refuse_for_room(connection->conn);
    if (!listener->tls && !link)
        http_flush(connection->conn, 0);
    connection_free(connection);
}
