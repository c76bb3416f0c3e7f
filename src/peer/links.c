#include "peer/links.h"

#include <sys/queue.h>

#include "base/log.h"
#include "base/text.h"
#include "http/request.h"
#include "http/tls.h"
#include "peer/identity.h"
#include "peer/lobby.h"

#define CONNECT_MS 3000
#define CONNECT_TRIES 3
/* A kept connection that has been quiet for longer is pinged before it carries a request. */
#define FRESH_MS 500
#define PING_MS 1000
/* Well within the time for which the other end keeps it. */
#define KEPT_MS 60000
#define KEPT_PER_NODE 32
#define KEPT_MAX 512
#define WATCH_MS 1000
#define COMPLAINT_MS 10000

TAILQ_HEAD(link_list, peer_link);

struct peer_link {
    TAILQ_ENTRY(peer_link) place;
    struct peers *peers;
    struct http_conn *conn;
    char node_id[ID_SIZE];
    bool is_accepted;
    int64_t kept_at;
};

struct peers {
    SSL_CTX *tls;
    struct lobby lobby;
    _Atomic int64_t next_complaint;

    pthread_mutex_t lock; /* guards the lists, one of which has each link */
    struct link_list busy;
    struct link_list kept; /* newest first */
};

struct http_conn *peer_link_conn(const struct peer_link *link)
{
    return link->conn;
}

static struct peer_link *link_new(struct peers *peers, int fd, llhttp_type_t reads,
                                  const char *node_id)
{
    struct peer_link *link = NEW(struct peer_link);
    link->peers = peers;
    link->conn = http_conn_new(fd, reads);
    /* A head grows on its way, and the node that it came to first has applied the limit. */
    link->conn->head_max = 2 * HTTP_HEAD_MAX;
    link->is_accepted = reads == HTTP_REQUEST;
    TEXT_COPY(link->node_id, node_id);
    tcp_probe_when_quiet(fd);
    HOLD(&peers->lock);
    TAILQ_INSERT_HEAD(&peers->busy, link, place);
    return link;
}

/* With the lock held. */
static void link_free(struct link_list *list, struct peer_link *link)
{
    TAILQ_REMOVE(list, link, place);
    http_conn_free(&link->conn);
    free(link);
}

void peer_link_close(struct peer_link **pointer)
{
    struct peer_link *link = TAKE(*pointer);
    if (!link)
        return;
    if (link->is_accepted)
        lobby_leave(&link->peers->lobby, link->conn->fd);
    else
        tcp_reset(link->conn->fd);
    HOLD(&link->peers->lock);
    link_free(&link->peers->busy, link);
}

/* With the lock held: closes the oldest of the node's, or of all, if there are too many. */
static void trim_kept(struct peers *peers, const char *node_id)
{
    size_t count = 0, of_node = 0;
    for (struct peer_link *link = TAILQ_FIRST(&peers->kept); link; link = TAILQ_NEXT(link, place)) {
        if (++count > KEPT_MAX ||
            (text_equal(link->node_id, node_id) && ++of_node > KEPT_PER_NODE)) {
            link_free(&peers->kept, link);
            return;
        }
    }
}

void peer_link_finish(struct peer_link **pointer)
{
    struct peer_link *link = TAKE(*pointer);
    struct peers *peers = link->peers;
    buf_free(&link->conn->body);
    HOLD(&peers->lock);
    if (!link->conn->keep_alive) {
        link_free(&peers->busy, link);
        return;
    }
    link->kept_at = monotonic_ms();
    TAILQ_REMOVE(&peers->busy, link, place);
    TAILQ_INSERT_HEAD(&peers->kept, link, place);
    trim_kept(peers, link->node_id);
}

static struct peer_link *take_kept(struct peers *peers, const char *node_id)
{
    HOLD(&peers->lock);
    struct peer_link *link = TAILQ_FIRST(&peers->kept);
    while (link && !text_equal(link->node_id, node_id))
        link = TAILQ_NEXT(link, place);
    if (link) {
        TAILQ_REMOVE(&peers->kept, link, place);
        TAILQ_INSERT_HEAD(&peers->busy, link, place);
    }
    return link;
}

static int ping(struct peer_link *link, int64_t deadline, struct error *err)
{
    struct http_conn *conn = link->conn;
    http_request_begin(conn, "GET", PEER_PING_PATH, link->node_id);
    buf_add_text(&conn->output, "\r\n");
    http_flush(conn, deadline);
    if (http_read_head(conn, deadline, err) < 0 || http_read_body(conn, KIB, deadline, err) < 0)
        return -1;
    return conn->keep_alive ? 0 : fail_internal(err, "it answered %d", conn->parser.status_code);
}

/* Once a request has gone out, a failure no longer shows whether it arrived. So this comes first.
 */
static bool still_works(struct peer_link *link, int64_t deadline)
{
    if (http_receive(link->conn, &(char){0}, 1, &(short){0}) >= 0 || errno != EAGAIN)
        return false;
    return monotonic_ms() - link->kept_at < FRESH_MS ||
           ping(link, MIN(deadline, deadline_in(PING_MS)), &(struct error){0}) == 0;
}

/* In TLS 1.3 a client is done before the server has judged it, so the ping has the last word. */
static int greet(struct peer_link *link, int64_t deadline, struct error *err)
{
    struct http_conn *conn = link->conn;
    if (!(conn->tls = tls_connect_with(link->peers->tls, conn->fd, deadline, err)))
        return -1;
    char found[ID_SIZE];
    identity_of_peer(conn->tls, found);
    if (!text_equal(found, link->node_id))
        return fail_internal(err, "node %s answers there", found);
    return ping(link, deadline, err);
}

static struct peer_link *dial(struct peers *peers, struct peer peer, int64_t deadline,
                              struct error *err)
{
    /* A burst of our own connections can push one out of the node's lobby. */
    for (int i = 0; i < CONNECT_TRIES; i++) {
        int fd = tcp_dial(peer.address, deadline, err);
        if (fd < 0)
            break;
        auto_peer_link link = link_new(peers, fd, HTTP_RESPONSE, peer.id);
        if (greet(link, deadline, err) == 0)
            return TAKE(link);
        if (monotonic_ms() >= deadline)
            break;
    }
    return NULL;
}

struct peer_link *peer_link_open(struct peers *peers, struct peer peer, int64_t deadline,
                                 struct error *err)
{
    struct peer_link *link = take_kept(peers, peer.id);
    if (link && still_works(link, deadline))
        return link;
    peer_link_close(&link);
    if ((link = dial(peers, peer, MIN(deadline, deadline_in(CONNECT_MS)), err)))
        return link;

    /* The cause is for the operator, since it shows the cluster's own addresses. */
    if (monotonic_ms() >= peers->next_complaint) {
        peers->next_complaint = deadline_in(COMPLAINT_MS);
        log_line("cannot reach node %s at %s: %s", peer.id, peer.address, err->message);
    }
    error_set(err, 503, NODE_UNREACHABLE, "node %s cannot be reached", peer.id);
    return NULL;
}

struct peer_link *peer_link_accept(struct peers *peers, int fd)
{
    lobby_enter(&peers->lobby, fd);
    return link_new(peers, fd, HTTP_REQUEST, "");
}

bool peer_link_verify(struct peer_link *link)
{
    struct peers *peers = link->peers;
    struct http_conn *conn = link->conn;
    if (!(conn->tls = tls_accept(peers->tls, conn->fd, deadline_in(CONNECT_MS))))
        return false;
    lobby_leave(&peers->lobby, conn->fd);
    HOLD(&peers->lock);
    identity_of_peer(conn->tls, link->node_id);
    return true;
}

static void reset_those_of(struct link_list *list, const char *node_id)
{
    for (struct peer_link *link = TAILQ_FIRST(list); link; link = TAILQ_NEXT(link, place))
        if (text_equal(link->node_id, node_id))
            tcp_reset(link->conn->fd);
}

void peers_hang_up(struct peers *peers, const char *node_id)
{
    HOLD(&peers->lock);
    reset_those_of(&peers->busy, node_id);
    reset_those_of(&peers->kept, node_id);
}

static void sweep(struct peers *peers)
{
    HOLD(&peers->lock);
    for (struct peer_link *link = TAILQ_FIRST(&peers->busy); link; link = TAILQ_NEXT(link, place))
        if (tcp_is_unanswered(link->conn->fd))
            tcp_reset(link->conn->fd);
    for (struct peer_link *link = TAILQ_FIRST(&peers->kept), *next; link; link = next) {
        next = TAILQ_NEXT(link, place);
        if (monotonic_ms() - link->kept_at >= KEPT_MS)
            link_free(&peers->kept, link);
    }
}

static void *watch(void *peers)
{
    for (;;) {
        sleep_ms(WATCH_MS);
        sweep(peers);
    }
    return NULL;
}

struct peers *peers_open(const uint8_t key[KEY_SIZE], const char *node_id, struct error *err)
{
    auto_tls_context tls = identity_context(key, node_id, err);
    if (!tls)
        return NULL;
    auto_free struct peers *peers = NEW(struct peers);
    pthread_mutex_init(&peers->lock, NULL);
    pthread_mutex_init(&peers->lobby.lock, NULL);
    TAILQ_INIT(&peers->busy);
    TAILQ_INIT(&peers->kept);
    if (thread_start(watch, peers, NULL) < 0) {
        error_set(err, 500, "internal", "start a thread: %m");
        return NULL;
    }
    peers->tls = TAKE(tls);
    return TAKE(peers);
}
