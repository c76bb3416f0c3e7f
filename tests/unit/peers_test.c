#include "unit.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <signal.h>

#include "base/thread.h"
#include "http/tcp.h"
#include "peer/links.h"
#include "peer/lobby.h"

/* A server's thread may end after main. Its state would leak if OpenSSL had cleaned up by then. */
__attribute__((constructor)) static void keep_openssl_to_the_end(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

static const uint8_t key[KEY_SIZE] = {1}, other_key[KEY_SIZE] = {2};
static struct error err;

/* It serves until the program ends. */
struct server {
    struct peers *peers;
    int listener;
    char address[TCP_ADDRESS_SIZE];
    _Atomic int connections, operations;
    _Atomic bool ignores_next; /* as a host that has forgotten the connection, and says nothing */
};

struct served {
    struct server *server;
    struct peer_link *link;
};

static json_t *answer(void *context, const char *operation, const json_t *request,
                      struct error *failure)
{
    const struct served *served = context;
    int fd = peer_link_conn(served->link)->fd;
    served->server->operations++;
    if (text_equal(operation, "die"))
        tcp_reset(fd);
    if (text_equal(operation, "stall"))
        io_wait(fd, POLLRDHUP, NO_DEADLINE);
    if (text_equal(operation, "echo"))
        return json_deep_copy(request);
    error_set(failure, 410, "sandbox_stopped", "100%% gone");
    return NULL;
}

static void *serve_connection(void *argument)
{
    auto_free struct served *served = argument;
    auto_peer_link link = served->link;
    struct http_conn *conn = peer_link_conn(link);
    if (!peer_link_verify(link))
        return NULL;
    served->server->connections++;
    while (http_read_head(conn, NO_DEADLINE, &(struct error){0}) == 0) {
        if (served->server->ignores_next) {
            served->server->ignores_next = false;
            continue;
        }
        peer_answer(conn, answer, served);
        http_flush(conn, SOON);
    }
    return NULL;
}

static void *accept_all(void *argument)
{
    struct server *server = argument;
    while (io_wait(server->listener, POLLIN, NO_DEADLINE) == 0) {
        int fd = tcp_accept(server->listener);
        if (fd < 0)
            continue;
        struct served *served = NEW(struct served);
        *served = (struct served){server, peer_link_accept(server->peers, fd)};
        if (thread_start(serve_connection, served, NULL) < 0)
            abort();
    }
    return NULL;
}

static int listen_on_loopback(char ret_address[TCP_ADDRESS_SIZE])
{
    struct tcp_address address;
    assert_ok(tcp_resolve("127.0.0.1:0", &address, &err));
    int fd = tcp_listen(&address, ret_address, &err);
    check(fd >= 0, "%s", err.message);
    return fd;
}

static struct peers *node_with(const uint8_t *cluster_key, const char *id)
{
    signal(SIGPIPE, SIG_IGN);
    struct peers *peers = peers_open(cluster_key, id, &err);
    check(peers != NULL, "%s", err.message);
    return peers;
}

static struct server *server_start(void)
{
    struct server *server = NEW(struct server);
    server->peers = node_with(key, "node_b");
    server->listener = listen_on_loopback(server->address);
    assert_ok(thread_start(accept_all, server, NULL));
    return server;
}

static json_t *ask(struct peers *peers, const struct server *server, const char *operation)
{
    return peer_call(peers, (struct peer){"node_b", server->address}, operation,
                     JSON("{si}", "n", 7), SOON, &err);
}

static void assert_echoes(struct peers *peers, const struct server *server)
{
    auto_json *echo = ask(peers, server, "echo");
    check(echo != NULL, "%s", err.message);
    assert_json(echo, "{'n': 7}");
}

static void assert_unreachable(const void *result)
{
    assert_null(result);
    assert_int_equal(err.status, 503);
    assert_string_equal(err.code, NODE_UNREACHABLE);
}

static void answers_and_errors_share_one_connection(void **state)
{
    struct server *server = server_start();
    struct peers *peers = node_with(key, "node_a");
    assert_echoes(peers, server);
    assert_null(ask(peers, server, "refuse"));
    assert_int_equal(err.status, 410);
    assert_string_equal(err.code, "sandbox_stopped");
    assert_string_equal(err.message, "100% gone");
    assert_echoes(peers, server);
    assert_int_equal(server->connections, 1);
}

static void only_the_node_that_was_meant_is_asked(void **state)
{
    struct server *server = server_start();
    assert_unreachable(ask(node_with(other_key, "node_a"), server, "echo"));
    assert_int_equal(server->connections, 0);
    assert_unreachable(peer_call(node_with(key, "node_a"), (struct peer){"node_c", server->address},
                                 "echo", json_object(), SOON, &err));
    assert_int_equal(server->operations, 0);
}

static void a_stale_connection_costs_no_request(void **state)
{
    struct server *server = server_start();
    struct peers *peers = node_with(key, "node_a");
    assert_echoes(peers, server);
    /* Both sleeps outlast the time for which a kept connection is trusted without a ping. */
    peers_hang_up(server->peers, "node_a");
    sleep_ms(600);
    assert_echoes(peers, server);
    server->ignores_next = true;
    sleep_ms(600);
    assert_echoes(peers, server);
    assert_int_equal(server->connections, 3);
    assert_int_equal(server->operations, 3);
}

static void a_request_that_went_out_is_never_repeated(void **state)
{
    struct server *server = server_start();
    struct peers *peers = node_with(key, "node_a");
    assert_echoes(peers, server);
    assert_unreachable(ask(peers, server, "die"));
    assert_int_equal(server->operations, 2);
    assert_echoes(peers, server);
}

struct caller {
    struct peers *peers;
    struct server *server;
};

static void *hang_up_once_asked(void *argument)
{
    const struct caller *caller = argument;
    while (caller->server->operations == 0)
        sleep_ms(1);
    peers_hang_up(caller->peers, "node_b");
    return NULL;
}

static void hanging_up_ends_a_wait(void **state)
{
    struct caller caller = {node_with(key, "node_a"), server_start()};
    pthread_t thread;
    assert_ok(thread_start(hang_up_once_asked, &caller, &thread));
    assert_unreachable(ask(caller.peers, caller.server, "stall"));
    assert_contains(err.message, "closed");
    pthread_join(thread, NULL);
}

/* Returns the listener's end of a connection from 127.0.0.`host`. */
static int arrive_from(int listener, uint32_t host, int *ret_theirs)
{
    struct sockaddr_in to, from = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK - 1 + host)}};
    *ret_theirs = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_ok(getsockname(listener, (void *)&to, &(socklen_t){sizeof to}));
    assert_ok(bind(*ret_theirs, (void *)&from, sizeof from));
    assert_ok(connect(*ret_theirs, (void *)&to, sizeof to));
    assert_ok(io_wait(listener, POLLIN, SOON));
    return tcp_accept(listener);
}

static void a_full_lobby_drops_the_oldest_of_the_greediest(void **state)
{
    enum {
        EXCESS = 3,
        COUNT = LOBBY_SEATS + EXCESS
    };
    static struct lobby lobby = {PTHREAD_MUTEX_INITIALIZER};
    auto_fd listener = listen_on_loopback((char[TCP_ADDRESS_SIZE]){0});
    int ours[COUNT], theirs[COUNT];
    for (int i = 0; i < COUNT; i++)
        lobby_enter(&lobby, ours[i] = arrive_from(listener, i == 0 ? 1 : 2, &theirs[i]));
    for (int i = 0; i < COUNT; i++) {
        bool was_reset = io_wait(ours[i], 0, 0) == 0;
        check(was_reset == (i >= 1 && i <= EXCESS), "connection %d", i);
        lobby_leave(&lobby, ours[i]);
        fd_drop(&ours[i]);
        fd_drop(&theirs[i]);
    }
    assert_int_equal(lobby.count, 0);
}

RUN_TESTS(TEST(answers_and_errors_share_one_connection),
          TEST(only_the_node_that_was_meant_is_asked), TEST(a_stale_connection_costs_no_request),
          TEST(a_request_that_went_out_is_never_repeated), TEST(hanging_up_ends_a_wait),
          TEST(a_full_lobby_drops_the_oldest_of_the_greediest))
