/* HTTP/2 with the guest. */
#include <stdio.h>

#include "base/text.h"
#include "broker/apply.h"
#include "broker/front.h"
#include "broker/h2.h"

struct front_h2 {
    struct front front;
    struct h2 h2;
    struct exchanges *exchanges;
};

static void open_stream(struct h2 *h2, int32_t id)
{
    struct front_h2 *self = h2->owner;
    /* Those that the guest has reset still count while a stalled upstream holds them. */
    if (self->exchanges->count >= 2 * (size_t)EXCHANGES_MAX) {
        nghttp2_submit_rst_stream(h2->session, 0, id, NGHTTP2_REFUSED_STREAM);
        return;
    }
    struct h2_stream *stream = h2_stream_new(h2, exchange_new(self->exchanges));
    stream->id = id;
    nghttp2_session_set_stream_user_data(h2->session, id, stream);
}

static bool take_pseudo_field(struct h2_stream *stream, const char *name, const char *value)
{
    struct exchange *exchange = stream->exchange;
    if (text_equal(name, ":path"))
        buf_add_text(&exchange->request.line, value);
    else if (text_equal(name, ":authority"))
        fields_add(&exchange->request.fields, "host", value);
    else if (text_equal(name, ":method") && strlen(value) < sizeof(exchange->method))
        TEXT_COPY(exchange->method, value);
    return true;
}

/* HTTP/2 may split the Cookie field. Rules and HTTP/1 know only the whole. */
static void join_cookies(struct buf *fields)
{
    auto_buf whole = {0};
    struct bytes rest = buf_bytes(fields);
    for (struct header field; fields_next(&rest, &field);)
        if (text_equal(field.name, "cookie"))
            buf_printf(&whole, "%s%s", whole.len > 0 ? "; " : "", field.value);
    if (whole.len > 0) {
        fields_drop(fields, "cookie");
        fields_add(fields, "cookie", whole.data);
    }
}

static void take_head(struct h2_stream *stream)
{
    join_cookies(&stream->in->fields);
    apply_rules(stream->exchange);
}

static void take_end(struct h2_stream *stream)
{
    apply_to_trailers(stream->exchange);
}

static void submit_head(struct h2 *h2, struct h2_stream *stream, int status, struct bytes fields)
{
    char digits[12];
    snprintf(digits, sizeof(digits), "%d", status);
    struct h2_block block = h2_block_of(stream, &(struct header){":status", digits}, 1, fields);
    /* It is not kept which of an interim head's fields may be indexed. */
    for (size_t i = 0; status < 200 && i < block.count; i++)
        block.items[i].flags = NGHTTP2_NV_FLAG_NO_INDEX;
    nghttp2_data_provider body;
    if (status < 200)
        nghttp2_submit_headers(h2->session, 0, stream->id, NULL, block.items, block.count, NULL);
    else
        nghttp2_submit_response(h2->session, stream->id, block.items, block.count,
                                h2_body_of(stream, &body));
    free(block.items);
    stream->head_sent = status >= 200;
}

static void advance(struct h2 *h2, struct h2_stream *stream)
{
    struct exchange *exchange = stream->exchange;
    struct bytes fields;
    if (exchange->place == EXCHANGE_HERE)
        message_take(&exchange->request, SIZE_MAX);
    for (int status; exchange_take_interim(exchange, &status, &fields);)
        submit_head(h2, stream, status, fields);
    if (exchange->response.has_head && !stream->head_sent)
        submit_head(h2, stream, exchange->status, buf_bytes(&exchange->response.fields));
    /* Before a response, or after a whole one. A cut within it is met where the body runs dry. */
    if (exchange->is_cut && (!stream->head_sent ||
                             nghttp2_session_get_stream_local_close(h2->session, stream->id) == 1))
        h2_stream_reset(h2, stream, exchange->cut_code);
}

static void close_stream(struct h2 *h2, struct h2_stream *stream, uint32_t code)
{
    if (h2->session && !stream->in->has_head && !stream->reset_received)
        exchange_report(stream->exchange, true, "the HTTP/2 request is malformed or too large");
    exchange_abandon(&stream->exchange);
}

static bool pump(struct front *front)
{
    struct front_h2 *self = (struct front_h2 *)front;
    bool moved = h2_pump(&self->h2);
    if (h2_is_over(&self->h2))
        front->state = self->h2.failed ? FRONT_BROKEN : FRONT_DONE;
    return moved;
}

static void destroy(struct front *front)
{
    struct front_h2 *self = (struct front_h2 *)front;
    h2_close(&self->h2);
    free(self);
}

struct front *front_h2_new(struct conduit *conduit, struct exchanges *exchanges)
{
    static const struct h2_role role = {
        .is_server = true,
        .wide_window = 512 * KIB,
        .open = open_stream,
        .pseudo_field = take_pseudo_field,
        .head = take_head,
        .end = take_end,
        .advance = advance,
        .close = close_stream,
    };
    struct front_h2 *self = NEW(struct front_h2);
    self->front = (struct front){.pump = pump, .free = destroy};
    self->exchanges = exchanges;
    h2_open(&self->h2, &role, self, conduit);
    return &self->front;
}
