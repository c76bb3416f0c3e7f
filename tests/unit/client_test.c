#include "unit.h"

#include "client/client.h"

#define ANSWER(n) BYTES("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n{\"n\":" #n "}")

static struct error err;

static int give_up(void *unused, struct error *ret)
{
    return fail(ret, CLIENT_INTERRUPTED, "interrupted", "the wait is over");
}

/* No daemon listens in the working directory, so a second connection cannot be made. */
static struct client client_with_peer(int *ret_peer)
{
    int ours;
    assert_ok(io_socket_pair(&ours, ret_peer));
    struct client client = {.server.authority = "localhost", .socket_dir = "."};
    client.conn = http_conn_new(ours, HTTP_RESPONSE);
    client.conn->keep_alive = client.conn->message_done = true;
    return client;
}

/* However slow the machine is, the connection is not too old to be used again. */
static json_t *get(struct client *client)
{
    client->last_used = deadline_in(3600000);
    return client_call(client, "GET", "/", NULL, &err);
}

static void a_connection_whose_response_was_not_awaited_is_given_up(void **state)
{
    auto_fd peer = -1;
    auto_client client = client_with_peer(&peer);
    assert_ok(io_write_all(peer, ANSWER(1), SOON));
    auto_json *first = get(&client);
    assert_json(first, "{'n': 1}");

    client.watch = give_up;
    assert_null(get(&client));
    assert_int_equal(err.status, CLIENT_INTERRUPTED);

    client.watch = NULL;
    assert_ok(io_write_all(peer, ANSWER(2), SOON));
    auto_json *third = get(&client);
    check(!third, "the third request got the second's answer");
    assert_contains(err.message, "connect to");
}

RUN_TESTS(TEST_IN_SCRATCH(a_connection_whose_response_was_not_awaited_is_given_up))
