/* HTTP/1 with the guest. A pipelined request waits in the input until the one before is done. */
#include <stdio.h>

#include "base/text.h"
#include "broker/apply.h"
#include "broker/front.h"
#include "broker/h1.h"

#define READ_AHEAD_MAX (16 * KIB)

struct front_h1 {
    struct front front;
    struct conduit *conduit;
    struct exchanges *exchanges;

    struct exchange *exchange;
    struct h1_reader reader;
    struct h1_writer writer;
    bool is_1_0, keep_alive;
    bool awaits_leave; /* to send its body */
    bool responding;
};

static void begin_exchange(struct front_h1 *self)
{
    exchange_abandon(&self->exchange);
    self->exchange = exchange_new(self->exchanges);
    h1_reader_begin(&self->reader, HTTP_REQUEST, &self->exchange->request);
    self->writer = (struct h1_writer){0};
    self->is_1_0 = self->keep_alive = self->awaits_leave = self->responding = false;
}

/* Nothing after it can be trusted to be a request, and an upstream must not see it end. */
static void refuse_malformed(struct front_h1 *self, const struct error *err)
{
    if (self->responding) {
        exchange_report(self->exchange, true, err->message);
        self->front.state = FRONT_BROKEN;
        return;
    }
    begin_exchange(self);
    self->exchange->request.has_head = self->exchange->request.ended = true;
    exchange_refuse(self->exchange, err);
}

static bool read_head(struct front_h1 *self)
{
    struct conduit *conduit = self->conduit;
    struct error err;
    if (!conduit_has_room(conduit))
        return false;
    if (!self->exchange && conduit->input.len > 0)
        begin_exchange(self);
    int got = self->exchange ? h1_read_head(&self->reader, &conduit->input, &err) : 0;
    if (got == 0 && conduit->ended)
        self->front.state = FRONT_DONE;
    if (got == 0)
        return conduit_receive(conduit);
    if (got < 0) {
        refuse_malformed(self, &err);
        return true;
    }

    struct exchange *exchange = self->exchange;
    struct buf *fields = &exchange->request.fields;
    TEXT_COPY(exchange->method, llhttp_method_name(self->reader.parser.method));
    self->is_1_0 = self->reader.parser.http_minor == 0;
    self->keep_alive = self->reader.keep_alive && self->reader.parser.method != HTTP_CONNECT;
    self->awaits_leave =
        !exchange->request.ended && fields_list_has(fields, "expect", "100-continue");
    if (self->is_1_0) {
        fields_drop(fields, "upgrade");
        if (!fields_find(fields, "host"))
            fields_add(fields, "Host", self->exchanges->flow->name);
    }
    apply_rules(exchange);
    return true;
}

static bool read_body(struct front_h1 *self)
{
    struct exchange *exchange = self->exchange;
    struct conduit *conduit = self->conduit;
    struct error err;
    if (exchange->place == EXCHANGE_HERE)
        message_take(&exchange->request, SIZE_MAX);
    if (exchange->is_tunnel)
        return h1_read_tunnel(conduit, &exchange->request);

    if (conduit->input.len == 0 && conduit->ended && !exchange->guest_finished) {
        if (!exchange->request.ended)
            self->front.state = self->writer.done ? FRONT_DONE : FRONT_BROKEN;
        exchange->guest_finished = true;
        return true;
    }
    if (conduit->input.len == 0 || exchange->request.ended || !message_has_room(&exchange->request))
        return false;
    if (h1_read_body(&self->reader, &conduit->input, &err) < 0)
        refuse_malformed(self, &err);
    else if (exchange->request.ended)
        apply_to_trailers(exchange);
    return true;
}

/* For the responses that bring none. It is optional, and only people read it. */
static const char *phrase_of(int status)
{
    return status == 100 ? "Continue" : status == 200 ? "OK" : status == 502 ? "Bad Gateway" : "";
}

static void write_status(struct buf *out, int status, const char *phrase, struct bytes fields)
{
    char start[24];
    snprintf(start, sizeof(start), "HTTP/1.1 %d ", status);
    buf_add_text(out, start);
    buf_add_text(out, *phrase ? phrase : phrase_of(status));
    buf_add_text(out, "\r\n");
    h1_write_fields(out, fields);
}

static void write_interims(struct front_h1 *self)
{
    struct bytes fields;
    for (int status; !self->is_1_0 && exchange_take_interim(self->exchange, &status, &fields);) {
        write_status(&self->conduit->output, status, "", fields);
        buf_add_text(&self->conduit->output, "\r\n");
        self->awaits_leave &= status != 100;
    }
}

static void write_head(struct front_h1 *self)
{
    const struct exchange *exchange = self->exchange;
    const struct message *response = &exchange->response;
    struct buf *out = &self->conduit->output;
    bool unsized = !exchange->is_tunnel && !exchange_forbids_body(exchange) &&
                   !fields_find(&response->fields, "content-length");
    self->writer.chunked = unsized && !self->is_1_0;
    /* A guest that was not given leave may send its body or not, and we could not tell which. */
    if (exchange->is_tunnel || (unsized && self->is_1_0) ||
        (self->awaits_leave && !exchange->request.ended))
        self->keep_alive = false;

    write_status(out, exchange->status, buf_text(&response->line), buf_bytes(&response->fields));
    if (self->writer.chunked)
        h1_write_field(out, "Transfer-Encoding", "chunked");
    if (exchange->is_tunnel)
        buf_add_text(out, "Upgrade: websocket\r\nConnection: Upgrade\r\n");
    else if (!self->keep_alive || self->is_1_0)
        h1_write_field(out, "Connection", self->keep_alive ? "keep-alive" : "close");
    buf_add_text(out, "\r\n");
    self->responding = true;
}

static bool write_response(struct front_h1 *self)
{
    struct exchange *exchange = self->exchange;
    struct message *response = &exchange->response;
    write_interims(self);
    if (!response->has_head)
        return false;
    if (!self->responding)
        write_head(self);
    bool moved = h1_write_body(&self->writer, response, self->conduit);

    if (exchange->is_cut && !response->ended && response->body.len == 0 &&
        conduit_is_flushed(self->conduit))
        self->front.state = FRONT_BROKEN;
    if (self->writer.done && exchange->is_tunnel)
        conduit_finish(self->conduit);
    if (!self->writer.done || exchange->place != EXCHANGE_HERE)
        return moved;
    if (!self->keep_alive) {
        self->front.state = FRONT_DONE;
    } else if (exchange->request.ended) {
        exchange_abandon(&self->exchange);
        moved = true;
    }
    return moved;
}

static bool pump(struct front *front)
{
    struct front_h1 *self = (struct front_h1 *)front;
    if (!self->exchange || !self->exchange->request.has_head) {
        bool moved = read_head(self);
        if (!self->exchange || !self->exchange->request.has_head)
            return moved;
        /* What came with the head is checked before any upstream hears of it. */
        read_body(self);
        return true;
    }
    /* Reading on after a request is how its guest's leaving is noticed. */
    bool moved = self->conduit->input.len < READ_AHEAD_MAX && conduit_receive(self->conduit);
    moved |= read_body(self);
    return front->state == FRONT_OPEN && (write_response(self) || moved);
}

static void destroy(struct front *front)
{
    struct front_h1 *self = (struct front_h1 *)front;
    exchange_abandon(&self->exchange);
    free(self);
}

struct front *front_h1_new(struct conduit *conduit, struct exchanges *exchanges)
{
    struct front_h1 *self = NEW(struct front_h1);
    self->front = (struct front){.pump = pump, .free = destroy};
    self->conduit = conduit;
    self->exchanges = exchanges;
    return &self->front;
}
