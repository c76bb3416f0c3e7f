#include "http/exchange.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/io.h"
#include "http/heads.h"
#include "http/reply.h"

#define READ_SIZE (64 * KIB)
#define INTERIM_MAX 16
/* A visitor that has left looks like one that has only ended its direction, until it is written to.
 */
#define SILENCE_AFTER_END_MS 3000

enum state {
    AWAITS_HEAD,
    FRAMED,   /* the parser finds its end */
    UNFRAMED, /* it ends with the stream */
    ENDING,   /* all is read */
    ENDED
};

enum step {
    FAILED = -1,
    BLOCKED,
    MOVED
};

struct flow {
    struct http_conn *from, *to;
    enum state state;
    short from_events, to_events; /* what it is blocked on */
};

struct exchange {
    struct flow request, response;
    bool is_tunnel, visitor_ended;
    bool request_was_cut;
    int interim_count;
};

/* http/conn.h reads with deadlines, and one that has passed makes it return at once. */
static enum step blocked_or_failed(struct flow *flow, const struct error *err)
{
    flow->from_events = POLLIN;
    return err->status == 408 ? BLOCKED : FAILED;
}

static enum step pass_on(struct flow *flow, struct buf *data, bool is_last)
{
    http_stream_add(flow->to, buf_bytes(data));
    if (is_last) {
        http_stream_end(flow->to);
        flow->state = ENDING;
    }
    buf_clear(data);
    return MOVED;
}

static enum step read_framed(struct flow *flow, struct error *err)
{
    if (http_read_more(flow->from, 0, err) < 0)
        return blocked_or_failed(flow, err);
    return pass_on(flow, &flow->from->body, flow->from->message_done);
}

/* What came with a head goes out in one write with it. A fault in it is met again at the next read.
 */
static void gather_body(struct flow *flow)
{
    if (flow->state == FRAMED && flow->from->input.len > 0)
        read_framed(flow, &(struct error){0});
}

static enum step read_head(struct exchange *exchange, struct error *err)
{
    struct flow *flow = &exchange->response;
    if (http_read_head(flow->from, 0, err) < 0)
        return blocked_or_failed(flow, err);
    int body = head_forward_response(flow->from, flow->to, err);
    if (body < 0)
        return FAILED;
    if (body == RESPONSE_INTERIM && ++exchange->interim_count > INTERIM_MAX)
        return fail_input(err, "it sent too many interim responses");
    if (flow->from->parser.status_code == 100)
        http_continue(flow->to);
    static const enum state states[] = {[RESPONSE_INTERIM] = AWAITS_HEAD,
                                        [RESPONSE_EMPTY] = ENDING,
                                        [RESPONSE_FRAMED] = FRAMED,
                                        [RESPONSE_UNTIL_CLOSE] = UNFRAMED,
                                        [RESPONSE_TUNNEL] = UNFRAMED};
    flow->state = states[body];
    exchange->is_tunnel = body == RESPONSE_TUNNEL;
    if (exchange->is_tunnel)
        exchange->request.state = UNFRAMED;
    gather_body(flow);
    return MOVED;
}

/* A link hangs up once both of its directions have ended, or if the server has cut it. */
static bool server_was_cut(const struct exchange *exchange)
{
    bool we_ended = exchange->is_tunnel && exchange->request.state == ENDED;
    return !we_ended && io_wait(exchange->response.from->fd, 0, 0) == 0;
}

static enum step read_unframed(struct exchange *exchange, struct flow *flow)
{
    struct buf *input = &flow->from->input;
    if (input->len == 0) {
        ssize_t n =
            http_receive(flow->from, buf_reserve(input, READ_SIZE), READ_SIZE, &flow->from_events);
        if (n < 0)
            return errno == EAGAIN ? BLOCKED : FAILED;
        if (n == 0 && flow == &exchange->response && server_was_cut(exchange))
            return FAILED;
        buf_grew(input, (size_t)n);
    }
    return pass_on(flow, input, input->len == 0);
}

static enum step write_output(struct exchange *exchange, struct flow *flow)
{
    struct buf *output = &flow->to->output;
    ssize_t n = http_transmit(flow->to, output->data, output->len, &flow->to_events);
    if (n < 0 && errno == EAGAIN)
        return BLOCKED;
    if (n < 0 && (exchange->is_tunnel || flow == &exchange->response))
        return FAILED;
    /* A server may answer without having read all of the request. */
    buf_consume(output, n < 0 ? output->len : (size_t)n);
    flow->state = n < 0 ? ENDED : flow->state;
    exchange->request_was_cut |= n < 0;
    return MOVED;
}

static void end_direction(struct http_conn *to)
{
    if (to->tls)
        SSL_shutdown(to->tls);
    shutdown(to->fd, SHUT_WR);
}

static enum step advance(struct exchange *exchange, struct flow *flow, struct error *err)
{
    flow->from_events = flow->to_events = 0;
    if (flow->to->output.len > 0)
        return write_output(exchange, flow);
    switch (flow->state) {
    case AWAITS_HEAD:
        return read_head(exchange, err);
    case FRAMED:
        return read_framed(flow, err);
    case UNFRAMED:
        return read_unframed(exchange, flow);
    case ENDING:
        if (exchange->is_tunnel)
            end_direction(flow->to);
        flow->state = ENDED;
        return MOVED;
    default:
        return BLOCKED;
    }
}

/* Returns false if the visitor is gone. */
static bool await(struct exchange *exchange)
{
    const struct flow *request = &exchange->request, *response = &exchange->response;
    bool watches_end = !exchange->is_tunnel && !exchange->visitor_ended;
    short of_visitor =
        (short)(request->from_events | response->to_events | (watches_end ? POLLRDHUP : 0));
    short of_server = (short)(response->from_events | request->to_events);
    /* A socket whose directions have both ended is always ready, even if nothing is asked of it. */
    struct pollfd fds[] = {
        {of_visitor || response->state != ENDED ? request->from->fd : -1, of_visitor, 0},
        {of_server ? response->from->fd : -1, of_server, 0},
    };
    bool limited = exchange->visitor_ended && !exchange->is_tunnel && response->from_events;
    int ready = poll(fds, ARRAY_LEN(fds), limited ? SILENCE_AFTER_END_MS : -1);
    exchange->visitor_ended |= (fds[0].revents & POLLRDHUP) != 0;
    bool hung_up = (fds[0].revents & POLLHUP) && response->state != ENDED;
    return ready != 0 && !hung_up && !(fds[0].revents & POLLERR);
}

enum exchange_end exchange_run(struct http_conn *visitor, struct http_conn *server,
                               struct error *err)
{
    struct exchange exchange = {{visitor, server, FRAMED}, {server, visitor, AWAITS_HEAD}};
    struct flow *request = &exchange.request, *response = &exchange.response;
    gather_body(request);
    while (response->state != ENDED || (exchange.is_tunnel && request->state != ENDED)) {
        enum step up = advance(&exchange, request, err);
        enum step down = up == FAILED ? BLOCKED : advance(&exchange, response, err);
        if ((up == FAILED || down == FAILED) && response->state != AWAITS_HEAD)
            return EXCHANGE_CUT;
        if (up == FAILED || down == FAILED)
            return up == FAILED ? EXCHANGE_FAILED : EXCHANGE_UNANSWERED;
        if (up == BLOCKED && down == BLOCKED && !await(&exchange))
            return EXCHANGE_CUT;
    }
    server->keep_alive &= !exchange.is_tunnel && !exchange.request_was_cut &&
                          request->state != FRAMED && server->output.len == 0 &&
                          server->input.len == 0;
    return EXCHANGE_DONE;
}
