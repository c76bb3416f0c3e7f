/* HTTP/1.1 with an upstream: one exchange at a time. */
#include "base/text.h"
#include "broker/back.h"
#include "broker/h1.h"

struct back_h1 {
    struct back back;
    struct conduit *conduit;
    bool has_served;

    struct exchange *exchange;
    struct h1_reader reader;
    struct h1_writer writer;
    bool reusable;
    bool heard; /* anything, in answer to this request */
};

static bool method_takes_body(const char *method)
{
    return text_equal(method, "POST") || text_equal(method, "PUT") || text_equal(method, "PATCH");
}

static void write_head(struct back_h1 *self)
{
    const struct exchange *exchange = self->exchange;
    const struct message *request = &exchange->request;
    struct buf *out = &self->conduit->output;
    buf_add_text(out, exchange->method);
    buf_add_text(out, " ");
    buf_add_text(out, request->line.data);
    buf_add_text(out, " HTTP/1.1\r\n");
    h1_write_field(out, "Host", exchange->host.data);
    h1_write_fields(out, buf_bytes(&request->fields));

    bool sized = fields_find(&request->fields, "content-length");
    self->writer = (struct h1_writer){.chunked = !sized && !message_is_bare(request)};
    if (self->writer.chunked)
        h1_write_field(out, "Transfer-Encoding", "chunked");
    else if (!sized && method_takes_body(exchange->method))
        h1_write_field(out, "Content-Length", "0");
    if (exchange->wants_websocket)
        h1_write_field(out, "Connection", "Upgrade");
    else if (fields_find(&request->fields, "te"))
        h1_write_field(out, "Connection", "TE");
    buf_add_text(out, "\r\n");
}

static void expect_head(struct back_h1 *self)
{
    h1_reader_begin(&self->reader, HTTP_RESPONSE, &self->exchange->response);
    self->reader.answers_head = text_equal(self->exchange->method, "HEAD");
}

static void carry(struct back *back, struct exchange *exchange)
{
    struct back_h1 *self = (struct back_h1 *)back;
    back->load = 1;
    self->exchange = exchange;
    self->heard = false;
    /*
     * An origin that expects no body may read one as the start of the next request, which would
     * then swallow that request's secret.
     */
    self->reusable = !exchange->wants_websocket &&
                     (message_is_bare(&exchange->request) || method_takes_body(exchange->method));
    write_head(self);
    expect_head(self);
}

static struct exchange *unload(struct back_h1 *self, enum back_state state)
{
    self->back.state = state;
    self->back.load = 0;
    return TAKE(self->exchange);
}

/* Stops using the connection a second before the upstream says that it will. */
static void heed_keep_alive(struct back_h1 *self, const struct buf *fields)
{
    const char *hint = fields_find(fields, "keep-alive");
    const char *timeout = hint ? text_after(hint, "timeout=") : NULL;
    long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    if (seconds > 0 && seconds <= BACK_IDLE_MS / 1000)
        self->back.idle_ms = MAX(seconds * 1000 - 1000, 500);
}

static int take_head(struct back_h1 *self, struct error *err)
{
    struct exchange *exchange = self->exchange;
    struct message *response = &exchange->response;
    exchange->status = self->reader.parser.status_code;
    if (exchange->status < 100)
        return fail_input(err, "malformed HTTP: the status is below 100");
    if (exchange->status == 101) {
        if (!exchange->wants_websocket ||
            !fields_list_has(&response->fields, "upgrade", "websocket"))
            return fail_input(err, "a switch to a protocol that was not asked for");
        exchange->is_tunnel = true;
        exchange->request.ended = response->ended = self->writer.done = false;
    }
    heed_keep_alive(self, &response->fields);
    exchange_got_head(exchange);
    if (!response->has_head)
        expect_head(self);
    return 1;
}

/* Returns whether anything changed. */
static int read_response(struct back_h1 *self, struct error *err)
{
    struct message *response = &self->exchange->response;
    struct conduit *conduit = self->conduit;
    self->heard |= conduit->input.len > 0;
    if (!response->has_head) {
        int got = h1_read_head(&self->reader, &conduit->input, err);
        return got > 0 ? take_head(self, err) : got;
    }
    if (self->exchange->is_tunnel)
        return h1_read_tunnel(conduit, response);
    if (conduit->input.len > 0)
        return h1_read_body(&self->reader, &conduit->input, err) < 0 ? -1 : 1;
    return conduit->ended && h1_read_end(&self->reader);
}

static void lose_connection(struct back_h1 *self)
{
    struct exchange *exchange = unload(self, BACK_BROKEN);
    /* It may have closed a kept connection just as the request set out. */
    if (!(self->has_served && !self->heard && exchange_is_repeatable(exchange) &&
          exchange_retry(exchange)))
        exchange_fail(exchange,
                      self->conduit->failed
                          ? "the upstream's connection broke before its response ended"
                          : "the upstream closed the connection before its response ended");
}

static bool pump_response(struct back_h1 *self)
{
    struct conduit *conduit = self->conduit;
    struct error err;
    if (!message_has_room(&self->exchange->response))
        return false;
    int moved = read_response(self, &err);
    if (moved < 0) {
        error_prefix(&err, "the upstream's response");
        exchange_fail(unload(self, BACK_BROKEN), err.message);
    } else if (!moved && (conduit->ended || conduit->failed)) {
        lose_connection(self);
    } else {
        return moved || conduit_receive(conduit);
    }
    return true;
}

/* After the response. Its request may still be going on. */
static bool conclude(struct back_h1 *self)
{
    const struct exchange *exchange = self->exchange;
    struct conduit *conduit = self->conduit;
    if (self->writer.done && conduit_is_flushed(conduit)) {
        self->has_served = true;
        bool stays = self->reusable && self->reader.keep_alive && !conduit->finishing &&
                     !conduit->send_failed && conduit->input.len == 0;
        exchange_release(unload(self, stays ? BACK_OPEN : BACK_DONE));
        return true;
    }
    self->reusable = false;
    if (exchange->status < 300 && !conduit->send_failed && !conduit->failed)
        return false;
    exchange_release(unload(self, BACK_BROKEN));
    return true;
}

static bool pump(struct back *back)
{
    struct back_h1 *self = (struct back_h1 *)back;
    struct exchange *exchange = self->exchange;
    if (!exchange) {
        /* Whatever comes unasked, it is the end. */
        if (conduit_receive(self->conduit) || self->conduit->ended || self->conduit->failed)
            back->state = BACK_DONE;
        return false;
    }
    if (exchange_is_cancelled(exchange)) {
        exchange_release(unload(self, BACK_BROKEN));
        return true;
    }
    bool moved = h1_write_body(&self->writer, &exchange->request, self->conduit);
    /* As on a wire, the upstream decides whether a half-closed guest still gets its response. */
    if (self->writer.done && (exchange->is_tunnel || exchange->guest_finished))
        conduit_finish(self->conduit);
    return (exchange->response.ended ? conclude(self) : pump_response(self)) || moved;
}

static bool has_room(struct back *back)
{
    return back->load == 0;
}

static void destroy(struct back *back)
{
    struct back_h1 *self = (struct back_h1 *)back;
    if (self->exchange)
        exchange_release(self->exchange);
    free(self);
}

struct back *back_h1_new(struct conduit *conduit)
{
    struct back_h1 *self = NEW(struct back_h1);
    self->back = (struct back){
        .idle_ms = BACK_IDLE_MS,
        .has_room = has_room,
        .carry = carry,
        .pump = pump,
        .free = destroy,
    };
    self->conduit = conduit;
    return &self->back;
}
