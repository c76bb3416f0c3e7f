/* HTTP/2 with an origin. Its guest speaks HTTP/2 as well, so a stream's reset can be passed on. */
#include <stdio.h>

#include "broker/apply.h"
#include "broker/back.h"
#include "broker/h2.h"

struct back_h2 {
    struct back back;
    struct h2 h2;
    bool has_served;
};

static bool has_room(struct back *back)
{
    nghttp2_session *session = ((struct back_h2 *)back)->h2.session;
    return nghttp2_session_check_request_allowed(session) &&
           back->load < nghttp2_session_get_remote_settings(
                            session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

static void carry(struct back *back, struct exchange *exchange)
{
    struct h2 *h2 = &((struct back_h2 *)back)->h2;
    const struct header pseudo[] = {
        {":method", exchange->method},
        {":scheme", "https"},
        {":authority", exchange->host.data},
        {":path", exchange->request.line.data},
    };
    struct h2_stream *stream = h2_stream_new(h2, exchange);
    struct h2_block block =
        h2_block_of(stream, pseudo, ARRAY_LEN(pseudo), buf_bytes(&exchange->request.fields));
    /* In the compression table, a secret could be guessed at by the size of what is sent. */
    for (size_t i = 0; i < block.count; i++)
        if (rule_sets_field(exchange->rule, (const char *)block.items[i].name))
            block.items[i].flags = NGHTTP2_NV_FLAG_NO_INDEX;

    nghttp2_data_provider body;
    stream->id = nghttp2_submit_request(h2->session, NULL, block.items, block.count,
                                        h2_body_of(stream, &body), stream);
    h2->failed |= stream->id < 0;
    free(block.items);
    back->load++;
}

/* A response has only :status, which nghttp2 has found to be three digits. */
static bool take_pseudo_field(struct h2_stream *stream, const char *name, const char *value)
{
    stream->exchange->status = (int)strtol(value, NULL, 10);
    return stream->exchange->status >= 100;
}

static void take_head(struct h2_stream *stream)
{
    exchange_got_head(stream->exchange);
}

static void advance(struct h2 *h2, struct h2_stream *stream)
{
    if (exchange_is_cancelled(stream->exchange))
        h2_stream_reset(h2, stream, NGHTTP2_CANCEL);
}

static void close_stream(struct h2 *h2, struct h2_stream *stream, uint32_t code)
{
    struct back_h2 *self = h2->owner;
    struct exchange *exchange = stream->exchange;
    self->back.load--;
    if (exchange->response.ended && exchange->request.ended) {
        self->has_served = true;
        exchange_release(exchange);
    } else if (!h2->session) {
        if (!(self->has_served && exchange_is_repeatable(exchange) && exchange_retry(exchange)))
            exchange_fail(exchange, "the upstream's connection ended before its response did");
    } else if (code == NGHTTP2_REFUSED_STREAM) {
        /* Also what a GOAWAY left out. If its body is gone, the guest can send it again. */
        if (!exchange_retry(exchange))
            exchange_cut(exchange, code, "the upstream refused the stream");
    } else if (stream->reset_received) {
        char problem[80];
        snprintf(problem, sizeof(problem), "the upstream reset the stream: %s",
                 nghttp2_http2_strerror(code));
        exchange_cut(exchange, code, problem);
    } else {
        exchange_fail(exchange, "the upstream's HTTP/2 response is malformed or too large");
    }
}

static bool pump(struct back *back)
{
    struct h2 *h2 = &((struct back_h2 *)back)->h2;
    size_t load = back->load;
    bool moved = h2_pump(h2);
    if (h2_is_over(h2))
        back->state = back->load > 0 || h2->failed ? BACK_BROKEN : BACK_DONE;
    return moved || back->load != load;
}

static void take_leave(struct back *back)
{
    h2_take_leave(&((struct back_h2 *)back)->h2);
}

static void destroy(struct back *back)
{
    h2_close(&((struct back_h2 *)back)->h2);
    free(back);
}

struct back *back_h2_new(struct conduit *conduit)
{
    static const struct h2_role role = {
        .wide_window = 2 * MIB,
        .pseudo_field = take_pseudo_field,
        .head = take_head,
        .advance = advance,
        .close = close_stream,
    };
    struct back_h2 *self = NEW(struct back_h2);
    self->back = (struct back){
        .idle_ms = BACK_IDLE_MS,
        .has_room = has_room,
        .carry = carry,
        .pump = pump,
        .take_leave = take_leave,
        .free = destroy,
    };
    h2_open(&self->h2, &role, self, conduit);
    return &self->back;
}
