/*
 * HTTP that is passed on: through the broker, in HTTP/1 and 2 on either side, and to a published
 * port. The broker's TLS is left out; meson.build sends its reads and writes here.
 */
#include <openssl/ssl.h>
#include <poll.h>

#include "broker/back.h"
#include "broker/front.h"
#include "broker/h1.h"
#include "http/exchange.h"
#include "http/field_list.h"
#include "http/heads.h"
#include "policy/policy.h"
#include "support/fuzz.h"

#define NAME "a.test"
#define SECRET "kq7Zr2vXw9LmT4pB"

struct side {
    SSL *tls;
    struct conduit conduit;
    struct bytes unread;
    bool has_closed;
    struct buf received;
};

static struct side guest, origin;
static struct policy *policy;

ssize_t __wrap_tls_read(SSL *tls, void *into, size_t len, short *ret_events);
ssize_t __wrap_tls_write(SSL *tls, const void *data, size_t len, short *ret_events);

ssize_t __wrap_tls_read(SSL *tls, void *into, size_t len, short *ret_events)
{
    struct side *side = tls == guest.tls ? &guest : &origin;
    struct bytes part = {0};
    errno = EAGAIN;
    if (side->unread.len == 0)
        return side->has_closed ? 0 : -1;
    bytes_take(&side->unread, MIN(len, side->unread.len), &part);
    memcpy(into, part.at, part.len);
    return (ssize_t)part.len;
}

ssize_t __wrap_tls_write(SSL *tls, const void *data, size_t len, short *ret_events)
{
    buf_add(tls == guest.tls ? &guest.received : &origin.received, data, len);
    return (ssize_t)len;
}

static void open_target(void)
{
    static const char rules[] =
        "{\"allow\":{\"" NAME "\":["
        "{\"match\":{\"path\":{\"startsWith\":\"/api/\"}},"
        "\"transform\":[{\"headers\":{\"x-key\":\"" SECRET "\"}}]},"
        "{\"match\":{\"path\":{\"startsWith\":\"/f\"}},\"forwardURL\":\"https://" NAME
        "/base\"}]}}";
    auto_json *source = json_parse_object(bytes_of_text(rules));
    policy = must(policy_parse(source, "policy", &(struct error){0}));
    SSL_CTX *context = must(SSL_CTX_new(TLS_method()));
    guest.tls = must(SSL_new(context));
    origin.tls = must(SSL_new(context));
    SSL_CTX_free(context);
}

static int sign(void *flow, const char *forward_url, struct buf *out, struct error *err)
{
    buf_add_text(out, "token");
    return 0;
}

static void report(void *flow, const struct broker_event *event)
{
    INVARIANT(!event->problem || !strstr(event->problem, SECRET));
}

static void connect_side(struct side *side)
{
    SSL_up_ref(side->tls);
    conduit_open(&side->conduit, -1, side->tls, bytes_of(NULL, 0));
}

static void disconnect_side(struct side *side)
{
    conduit_free(&side->conduit);
    buf_free(&side->received);
    *side = (struct side){side->tls};
}

static void check_request(struct message *request)
{
    auto_buf hosts = {0};
    auto_buf keys = {0};
    INVARIANT(fields_join(&request->fields, "host", &hosts) == 1);
    INVARIANT(text_after(hosts.data, NAME));
    int key_count = fields_join(&request->fields, "x-key", &keys);
    if (strstr(buf_text(&keys), SECRET))
        INVARIANT(key_count == 1 && !text_after(request->line.data, "/base"));
    INVARIANT(!bytes_have(buf_bytes(&request->store), SECRET));
}

/* An origin must find in them just the requests that the broker meant. */
static void check_requests(struct buf *stream, bool came_by_h2)
{
    for (bool goes_on = true; goes_on && stream->len > 0;) {
        struct error err;
        struct h1_reader reader;
        CLEANUP(message_free) struct message request = {0};
        h1_reader_begin(&reader, HTTP_REQUEST, &request);
        int has_head = h1_read_head(&reader, stream, &err);
        /* HTTP/2 has methods and targets that llhttp does not know. */
        if (has_head < 0 && came_by_h2)
            return;
        SUCCEEDS(has_head, &err);
        INVARIANT(has_head > 0);
        while (!request.ended && stream->len > 0)
            SUCCEEDS(h1_read_body(&reader, stream, &err), &err);
        check_request(&request);
        goes_on = !fields_find(&request.fields, "upgrade");
    }
}

struct scene {
    struct exchanges exchanges;
    struct front *front;
    struct back *back;
    bool front_speaks_h2, back_speaks_h2;
};

static void drop_back(struct scene *scene)
{
    if (!scene->back)
        return;
    scene->back->free(scene->back);
    scene->back = NULL;
    if (!scene->back_speaks_h2)
        check_requests(&origin.received, scene->front_speaks_h2);
    disconnect_side(&origin);
}

/* As broker/upstreams.c, with one upstream at a time. */
static bool pump_back(struct scene *scene)
{
    struct exchange *waiting = TAILQ_FIRST(&scene->exchanges.waiting);
    if (waiting && !scene->back) {
        connect_side(&origin);
        scene->back = (scene->back_speaks_h2 ? back_h2_new : back_h1_new)(&origin.conduit);
    }
    struct back *back = scene->back;
    if (!back)
        return false;
    bool moved = waiting && back->has_room(back);
    if (moved) {
        exchange_carry(waiting);
        back->carry(back, waiting);
    }
    conduit_wake(&origin.conduit, POLLIN);
    moved |= back->pump(back);
    if (back->state == BACK_OPEN)
        return conduit_flush(&origin.conduit) || moved;
    drop_back(scene);
    return true;
}

static bool is_open(const struct scene *scene)
{
    return scene->front->state == FRONT_OPEN && !guest.conduit.failed;
}

/* The versions, and then parts. Each begins with "g" or "o" for its sender, or "G" or "O" to close.
 */
static void fuzz_broker(struct bytes in)
{
    static const struct broker_host host = {.token = sign, .report = report};
    if (bytes_have(in, SECRET))
        return;
    struct broker_flow flow = {&host, .name = NAME, .port = 443, .domain = policy->domains};
    struct scene scene = {{&flow, TAILQ_HEAD_INITIALIZER(scene.exchanges.waiting)}};
    connect_side(&guest);
    scene.front_speaks_h2 = fuzz_choice(&in, 2);
    scene.front =
        (scene.front_speaks_h2 ? front_h2_new : front_h1_new)(&guest.conduit, &scene.exchanges);
    scene.back_speaks_h2 = fuzz_choice(&in, 2);
    while (in.len > 0 && is_open(&scene)) {
        uint64_t sender = fuzz_number(&in, 1);
        struct side *side = sender == 'o' || sender == 'O' ? &origin : &guest;
        side->unread = fuzz_part(&in);
        side->has_closed |= sender == 'G' || sender == 'O';
        for (bool moved = true; moved && is_open(&scene);) {
            conduit_wake(&guest.conduit, POLLIN);
            moved = scene.front->pump(scene.front);
            moved |= is_open(&scene) && pump_back(&scene);
            moved |= conduit_flush(&guest.conduit);
        }
    }
    scene.front->free(scene.front);
    drop_back(&scene);
    INVARIANT(scene.exchanges.count == 0 && !bytes_have(buf_bytes(&guest.received), SECRET));
    disconnect_side(&guest);
    origin = (struct side){origin.tls};
}

/* What was passed on must parse, and have one way to find its end. */
static void check_passed(int fd, llhttp_type_t type)
{
    struct error err;
    auto_buf passed = {0};
    fuzz_drain(fd, &passed);
    if (passed.len == 0)
        return;
    auto_fd peer = -1;
    auto_conn conn = http_conn_new(fuzz_socket(buf_bytes(&passed), &peer), type);
    SUCCEEDS(http_read_head(conn, 0, &err), &err);
    INVARIANT(!http_header(conn, "content-length") || !http_header(conn, "transfer-encoding"));
}

/* A visitor's request, and a guest's response. */
static void fuzz_port(struct bytes in)
{
    struct error err;
    auto_fd visitor_peer = -1;
    auto_fd server_peer = -1;
    auto_conn visitor = http_conn_new(fuzz_socket(fuzz_part(&in), &visitor_peer), HTTP_REQUEST);
    auto_conn server = http_conn_new(fuzz_socket(in, &server_peer), HTTP_RESPONSE);
    if (http_read_head(visitor, 0, &err) < 0 ||
        head_forward_request(visitor, false, server, &err) < 0)
        return;
    enum exchange_end end = exchange_run(visitor, server, &err);
    INVARIANT(end == EXCHANGE_DONE || end == EXCHANGE_CUT || fuzz_is_printable(err.message));
    check_passed(server_peer, HTTP_REQUEST);
    check_passed(visitor_peer, HTTP_RESPONSE);
}

FUZZ_TARGET("proxied", open_target, fuzz_broker, fuzz_port)
