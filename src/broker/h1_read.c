#include <strings.h>

#include "base/text.h"
#include "broker/h1.h"
#include "policy/shape.h"

#define BLANK_LINE UINT32_C(0x0d0a0d0a)

static int refuse(struct h1_reader *reader, const char *problem)
{
    reader->problem = problem;
    return -1;
}

static int fail_reading(const struct h1_reader *reader, struct error *err)
{
    if (reader->framing_len > FIELDS_SIZE_MAX)
        return fail(err, 431, "headers_too_large", "the headers are over %zu bytes",
                    FIELDS_SIZE_MAX);
    return fail_input(err, "malformed HTTP: %s",
                      reader->problem ? reader->problem : llhttp_get_error_reason(&reader->parser));
}

/* Old llhttp releases take a bare CR or LF for a line's end, and unfold lines. */
static int check_framing_byte(struct h1_reader *reader, uint8_t byte)
{
    uint8_t last = (uint8_t)reader->recent;
    reader->recent = reader->recent << 8 | byte;
    if ((byte == '\n') != (last == '\r'))
        return refuse(reader, "a line does not end in CRLF");
    if (last == '\n' && (byte == ' ' || byte == '\t'))
        return refuse(reader, "a line begins with white space");
    if (byte == '\0')
        return refuse(reader, "a line has a NUL");
    return ++reader->framing_len > FIELDS_SIZE_MAX ? -1 : 0;
}

/* Chunk sizes and trailers: whatever llhttp took between two pieces of body. */
static int check_framing_until(struct h1_reader *reader, const char *end)
{
    while (reader->unchecked < end)
        if (check_framing_byte(reader, (uint8_t)*reader->unchecked++) < 0)
            return -1;
    return 0;
}

static struct field_collector *fields_of(llhttp_t *parser)
{
    return &((struct h1_reader *)parser->data)->fields;
}

static int on_line(llhttp_t *parser, const char *at, size_t len)
{
    struct h1_reader *reader = parser->data;
    buf_add(&reader->into->line, at, len);
    return 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
    collector_add_name(fields_of(parser), at, len);
    return 0;
}

static int on_name_end(llhttp_t *parser)
{
    collector_end_name(fields_of(parser));
    return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
    collector_add_value(fields_of(parser), at, len);
    return 0;
}

/* Returns 1 to say that there is no body, whatever the fields announce. */
static int on_head_end(llhttp_t *parser)
{
    struct h1_reader *reader = parser->data;
    collector_end_section(&reader->fields, &reader->into->trailers);
    reader->head_done = true;
    int status = parser->status_code;
    return parser->type == HTTP_RESPONSE &&
           (reader->answers_head || status < 200 || status == 204 || status == 304);
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    struct h1_reader *reader = parser->data;
    if (check_framing_until(reader, at) < 0)
        return -1;
    if ((uint8_t)reader->recent == '\r')
        return refuse(reader, "a line does not end in CRLF");
    reader->unchecked = at + len;
    reader->framing_len = reader->recent = 0;
    message_add(reader->into, bytes_of(at, len));
    return 0;
}

static int on_message_end(llhttp_t *parser)
{
    struct h1_reader *reader = parser->data;
    collector_end_section(&reader->fields, NULL);
    reader->done = true;
    return HPE_PAUSED;
}

void h1_reader_begin(struct h1_reader *reader, llhttp_type_t type, struct message *into)
{
    static const llhttp_settings_t callbacks = {
        .on_url = on_line,
        .on_status = on_line,
        .on_header_field = on_name,
        .on_header_field_complete = on_name_end,
        .on_header_value = on_value,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_message_end,
    };
    *reader = (struct h1_reader){.into = into, .fields.into = &into->fields};
    llhttp_init(&reader->parser, type, &callbacks);
    reader->parser.data = reader;
}

static int check_names(struct h1_reader *reader, const struct buf *fields)
{
    struct bytes rest = buf_bytes(fields);
    size_t count = 0;
    for (struct header field; fields_next(&rest, &field);) {
        if (!shape_is_token(field.name))
            return refuse(reader, "a header's name is not a token");
        if (++count > FIELDS_COUNT_MAX)
            return refuse(reader, "there are too many headers");
    }
    return 0;
}

/* At most one field may say where the body ends, and only in its plainest form. */
static int check_length(struct h1_reader *reader)
{
    struct bytes rest = buf_bytes(&reader->into->fields);
    int count = 0;
    int64_t length;
    for (struct header field; fields_next(&rest, &field);) {
        if (strcasecmp(field.name, "content-length") == 0) {
            if (count++ > 0 || !text_to_int(field.value, 0, INT64_MAX, &length))
                return refuse(reader, "the body's length is ambiguous");
        } else if (strcasecmp(field.name, "transfer-encoding") == 0) {
            if (count++ > 0 || strcasecmp(field.value, "chunked") != 0 ||
                reader->parser.http_minor == 0 ||
                !(reader->done || reader->parser.flags & F_CHUNKED))
                return refuse(reader, "the body's length is ambiguous");
        }
    }
    return 0;
}

static int check_hosts(struct h1_reader *reader)
{
    auto_buf hosts = {0};
    int count = fields_join(&reader->into->fields, "host", &hosts);
    return count > 1 ? refuse(reader, "there is more than one Host") : 0;
}

static int parse_head(struct h1_reader *reader, const char *head, size_t len)
{
    llhttp_t *parser = &reader->parser;
    llhttp_errno_t result = llhttp_execute(parser, head, len);
    if (result != HPE_OK && result != HPE_PAUSED)
        return -1;
    if (!reader->head_done || parser->http_major != 1)
        return refuse(reader, "the version is not HTTP/1");
    const struct buf *fields = &reader->into->fields;
    reader->keep_alive =
        !fields_list_has(fields, "connection", "close") &&
        (parser->http_minor > 0 || fields_list_has(fields, "connection", "keep-alive"));
    if (check_names(reader, fields) < 0 || check_length(reader) < 0)
        return -1;
    return parser->type == HTTP_REQUEST ? check_hosts(reader) : 0;
}

int h1_read_head(struct h1_reader *reader, struct buf *input, struct error *err)
{
    /* Some clients add a line's end to a body. */
    size_t blank = 0;
    while (reader->framing_len < 2 && strncmp(buf_text(input) + blank, "\r\n", 2) == 0)
        blank += 2;
    if (blank > 0)
        reader->framing_len = reader->recent = 0;
    buf_consume(input, blank);

    while (reader->recent != BLANK_LINE) {
        if (reader->framing_len == input->len)
            return 0;
        if (check_framing_byte(reader, (uint8_t)input->data[reader->framing_len]) < 0)
            return fail_reading(reader, err);
    }
    if (parse_head(reader, input->data, reader->framing_len) < 0)
        return fail_reading(reader, err);
    buf_consume(input, reader->framing_len);
    reader->framing_len = 0;
    if (reader->done)
        message_end(reader->into);
    return 1;
}

int h1_read_body(struct h1_reader *reader, struct buf *input, struct error *err)
{
    reader->unchecked = input->data;
    llhttp_errno_t result = llhttp_execute(&reader->parser, input->data, input->len);
    if (result != HPE_OK && result != HPE_PAUSED)
        return fail_reading(reader, err);
    const char *end =
        result == HPE_PAUSED ? llhttp_get_error_pos(&reader->parser) : input->data + input->len;
    if (check_framing_until(reader, end) < 0 ||
        (reader->done && check_names(reader, &reader->into->trailers) < 0))
        return fail_reading(reader, err);
    buf_consume(input, (size_t)(end - input->data));
    if (reader->done)
        message_end(reader->into);
    return 0;
}

bool h1_read_end(struct h1_reader *reader)
{
    if (!reader->head_done || !llhttp_message_needs_eof(&reader->parser))
        return false;
    reader->keep_alive = false;
    message_end(reader->into);
    return true;
}

bool h1_read_tunnel(struct conduit *conduit, struct message *into)
{
    if (into->ended || !message_has_room(into) || (conduit->input.len == 0 && !conduit->ended))
        return false;
    message_add(into, buf_bytes(&conduit->input));
    buf_clear(&conduit->input);
    into->ended = conduit->ended;
    return true;
}
