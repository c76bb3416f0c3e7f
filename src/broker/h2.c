#include "broker/h2.h"

#define WIDE_STREAMS_MAX 4
#define WIDE_AFTER (32 * KIB)
#define CONNECTION_WINDOW (32 * MIB)
/* A peer that does not read what it makes us say is not read either. */
#define QUEUED_FRAMES_MAX 1000

static struct h2_stream *stream_of(const struct h2 *h2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(h2->session, id);
}

struct h2_stream *h2_stream_new(struct h2 *h2, struct exchange *exchange)
{
    struct h2_stream *stream = NEW(struct h2_stream);
    stream->exchange = exchange;
    stream->in = h2->role->is_server ? &exchange->request : &exchange->response;
    stream->out = h2->role->is_server ? &exchange->response : &exchange->request;
    LIST_INSERT_HEAD(&h2->streams, stream, link);
    return stream;
}

static void close_stream(struct h2 *h2, struct h2_stream *stream, uint32_t code)
{
    LIST_REMOVE(stream, link);
    h2->wide_count -= stream->is_wide;
    h2->role->close(h2, stream, code);
    free(stream);
}

void h2_stream_reset(struct h2 *h2, struct h2_stream *stream, uint32_t code)
{
    if (!stream->reset_sent)
        nghttp2_submit_rst_stream(h2->session, 0, stream->id, code);
    stream->reset_sent = true;
}

/* A rule's value may have blanks around it, which HTTP/1 ignores and HTTP/2 forbids. */
static nghttp2_nv pair_of(const struct message *message, struct header field)
{
    const char *value = field.value + strspn(field.value, " \t");
    size_t len = strlen(value);
    while (len > 0 && (value[len - 1] == ' ' || value[len - 1] == '\t'))
        len--;
    return (nghttp2_nv){(uint8_t *)field.name, (uint8_t *)value, strlen(field.name), len,
                        fields_find(&message->unindexed, field.name) ? NGHTTP2_NV_FLAG_NO_INDEX
                                                                     : 0};
}

/* nghttp2 copies the block, and puts its names in lower case. */
struct h2_block h2_block_of(const struct h2_stream *stream, const struct header *pseudo,
                            size_t pseudo_count, struct bytes fields)
{
    struct h2_block block = {
        must(calloc(pseudo_count + fields_count(fields) + 1, sizeof(nghttp2_nv)))};
    for (size_t i = 0; i < pseudo_count; i++)
        block.items[block.count++] = pair_of(stream->out, pseudo[i]);
    for (struct header field; fields_next(&fields, &field);)
        block.items[block.count++] = pair_of(stream->out, field);
    return block;
}

static ssize_t provide_body(nghttp2_session *session, int32_t id, uint8_t *into, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct h2_stream *stream = source->ptr;
    struct message *out = stream->out;
    stream->deferred = out->body.len == 0 && !out->ended;
    /* Only now, since a reset overtakes whatever is queued. */
    if (stream->deferred && stream->exchange->is_cut)
        h2_stream_reset(context, stream, stream->exchange->cut_code);
    if (stream->deferred)
        return NGHTTP2_ERR_DEFERRED;
    struct bytes piece = message_take(out, room);
    if (piece.len > 0)
        memcpy(into, piece.at, piece.len);
    if (out->body.len > 0 || !out->ended)
        return (ssize_t)piece.len;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (out->trailers.len > 0) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        struct h2_block block = h2_block_of(stream, NULL, 0, buf_bytes(&out->trailers));
        nghttp2_submit_trailer(session, id, block.items, block.count);
        free(block.items);
    }
    return (ssize_t)piece.len;
}

nghttp2_data_provider *h2_body_of(struct h2_stream *stream, nghttp2_data_provider *room)
{
    *room = (nghttp2_data_provider){.source.ptr = stream, .read_callback = provide_body};
    return message_is_bare(stream->out) ? NULL : room;
}

static int on_block_begin(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *h2 = context;
    struct h2_stream *stream = stream_of(h2, frame->hd.stream_id);
    if (stream)
        stream->block_size = stream->block_count = 0;
    else if (h2->role->is_server && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        h2->role->open(h2, frame->hd.stream_id);
    return 0;
}

/* nghttp2 has checked both, and ends each with a NUL. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                    void *context)
{
    struct h2 *h2 = context;
    struct h2_stream *stream = stream_of(h2, frame->hd.stream_id);
    if (!stream || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    stream->block_size += name_len + value_len;
    if (stream->block_size > FIELDS_SIZE_MAX || ++stream->block_count > FIELDS_COUNT_MAX) {
        h2_stream_reset(h2, stream, NGHTTP2_ENHANCE_YOUR_CALM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    if (flags & NGHTTP2_NV_FLAG_NO_INDEX)
        fields_add(&stream->in->unindexed, (const char *)name, "");
    if (name[0] != ':') {
        fields_add(stream->in->has_head ? &stream->in->trailers : &stream->in->fields,
                   (const char *)name, (const char *)value);
    } else if (!h2->role->pseudo_field(stream, (const char *)name, (const char *)value)) {
        h2_stream_reset(h2, stream, NGHTTP2_PROTOCOL_ERROR);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return 0;
}

/* Some releases would drop it, and go on. */
static int on_invalid_field(nghttp2_session *session, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_len, const uint8_t *value,
                            size_t value_len, uint8_t flags, void *context)
{
    nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_PROTOCOL_ERROR);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *context)
{
    struct h2_stream *stream = stream_of(context, id);
    if (stream)
        message_add(stream->in, bytes_of(data, len));
    nghttp2_session_consume_connection(session, len);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2 *h2 = context;
    struct h2_stream *stream = stream_of(h2, frame->hd.stream_id);
    uint8_t type = frame->hd.type;
    if (stream && type == NGHTTP2_RST_STREAM)
        stream->reset_received = true;
    if (!stream || (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA))
        return 0;
    if (type == NGHTTP2_HEADERS && !stream->in->has_head)
        h2->role->head(stream);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        message_end(stream->in);
        if (h2->role->end)
            h2->role->end(stream);
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct h2_stream *stream = stream_of(context, id);
    if (stream) {
        nghttp2_session_set_stream_user_data(session, id, NULL);
        close_stream(context, stream, code);
    }
    return 0;
}

void h2_open(struct h2 *h2, const struct h2_role *role, void *owner, struct conduit *conduit)
{
    *h2 = (struct h2){.role = role, .owner = owner, .conduit = conduit};
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_block_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* Blocks are bounded as they arrive, and one that is held back here would hang its stream. */
    nghttp2_option_set_max_send_header_block_length(options, SIZE_MAX);
    if ((role->is_server ? nghttp2_session_server_new2
                         : nghttp2_session_client_new2)(&h2->session, callbacks, h2, options) != 0)
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);

    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, FIELDS_SIZE_MAX},
        role->is_server
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, EXCHANGES_MAX}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    nghttp2_submit_settings(h2->session, 0, settings, ARRAY_LEN(settings));
    nghttp2_session_set_local_window_size(h2->session, 0, 0, CONNECTION_WINDOW);
}

void h2_close(struct h2 *h2)
{
    nghttp2_session_del(TAKE(h2->session));
    while (!LIST_EMPTY(&h2->streams))
        close_stream(h2, LIST_FIRST(&h2->streams), NGHTTP2_INTERNAL_ERROR);
}

static void reopen_window(struct h2 *h2, struct h2_stream *stream)
{
    uint64_t taken = stream->in->taken;
    if (taken == stream->credited || stream->in->ended)
        return;
    nghttp2_session_consume_stream(h2->session, stream->id, taken - stream->credited);
    stream->credited = taken;
    if (!stream->is_wide && taken >= WIDE_AFTER && h2->wide_count < WIDE_STREAMS_MAX) {
        stream->is_wide = true;
        h2->wide_count++;
        nghttp2_session_set_local_window_size(h2->session, 0, stream->id, h2->role->wide_window);
    }
}

static bool receive(struct h2 *h2)
{
    struct buf *input = &h2->conduit->input;
    if (nghttp2_session_get_outbound_queue_size(h2->session) > QUEUED_FRAMES_MAX ||
        !conduit_receive(h2->conduit))
        return false;
    h2->failed |= nghttp2_session_mem_recv(h2->session, (uint8_t *)input->data, input->len) < 0;
    buf_clear(input);
    return true;
}

static bool transmit(struct h2 *h2)
{
    bool moved = false;
    for (const uint8_t *data; conduit_has_room(h2->conduit); moved = true) {
        ssize_t len = nghttp2_session_mem_send(h2->session, &data);
        h2->failed |= len < 0;
        if (len <= 0)
            break;
        buf_add(&h2->conduit->output, data, (size_t)len);
    }
    return moved;
}

bool h2_pump(struct h2 *h2)
{
    bool moved = receive(h2);
    if (h2->failed)
        return true;
    for (struct h2_stream *stream = LIST_FIRST(&h2->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        h2->role->advance(h2, stream);
        reopen_window(h2, stream);
        if (stream->deferred && !stream->reset_sent &&
            (stream->out->body.len > 0 || stream->out->ended || stream->exchange->is_cut)) {
            stream->deferred = false;
            nghttp2_session_resume_data(h2->session, stream->id);
        }
    }
    return transmit(h2) || moved;
}

void h2_take_leave(struct h2 *h2)
{
    nghttp2_session_terminate_session(h2->session, NGHTTP2_NO_ERROR);
    transmit(h2);
}

bool h2_is_over(const struct h2 *h2)
{
    return h2->failed || h2->conduit->ended || h2->conduit->failed ||
           !(nghttp2_session_want_read(h2->session) || nghttp2_session_want_write(h2->session));
}
