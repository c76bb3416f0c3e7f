#include "api/output.h"

#include "base/cbor.h"
#include "base/encoding.h"
#include "base/text.h"
#include "wire/stream.h"

void output_encoder_free(struct output_encoder *encoder)
{
    buf_free(&encoder->encoded);
    buf_free(&encoder->partial[0]);
    buf_free(&encoder->partial[1]);
}

const char *output_content_type(const struct output_encoder *encoder)
{
    return encoder->cbor ? STREAM_CBOR_TYPE : "application/x-ndjson";
}

static void begin_pair(struct buf *out, enum stream_record type)
{
    cbor_add_head(out, CBOR_ARRAY, 2);
    cbor_add_head(out, CBOR_UINT, type);
}

static char *put_code_unit(char *to, uint32_t unit)
{
    *to++ = '\\';
    *to++ = 'u';
    hex_encode(bytes_of((uint8_t[]){(uint8_t)(unit >> 8), (uint8_t)unit}, 2), to);
    return to + 4;
}

static bool is_plain(uint32_t character)
{
    return character >= 0x20 && character < 0x7f && character != '"' && character != '\\';
}

/* All that is not ASCII is escaped, since one client decodes each network chunk by itself. */
static char *put_character(char *to, uint32_t character)
{
    if (character == '"' || character == '\\' || character == '\n') {
        *to++ = '\\';
        *to++ = (char)(character == '\n' ? 'n' : character);
    } else if (is_plain(character)) {
        *to++ = (char)character;
    } else if (character > 0xffff) {
        to = put_code_unit(to, 0xd800 + ((character - 0x10000) >> 10));
        to = put_code_unit(to, 0xdc00 + (character & 0x3ff));
    } else {
        to = put_code_unit(to, character);
    }
    return to;
}

static void add_text(struct output_encoder *encoder, enum record_stream stream, struct bytes data)
{
    struct buf *partial = &encoder->partial[stream == RECORD_STDERR], *out = &encoder->encoded;
    buf_add(partial, data.at, data.len);
    struct bytes rest = buf_bytes(partial);
    uint32_t character;
    if (!utf8_take(&rest, &character))
        return;

    buf_add_text(out, stream == RECORD_STDOUT ? "{\"stream\":\"stdout\",\"data\":\""
                                              : "{\"stream\":\"stderr\",\"data\":\"");
    char *start = buf_reserve(out, strlen("\\u0000") * partial->len), *to = start;
    do {
        to = put_character(to, character);
        /* Most output is runs of plain ASCII. */
        struct bytes plain;
        size_t len = 0;
        while (len < rest.len && is_plain(rest.at[len]))
            len++;
        if (bytes_take(&rest, len, &plain))
            to = mempcpy(to, plain.at, len);
    } while (utf8_take(&rest, &character));
    buf_grew(out, (size_t)(to - start));
    buf_add_text(out, "\"}\n");
    buf_consume(partial, partial->len - rest.len);
}

void output_add_data(struct output_encoder *encoder, enum record_stream stream, struct bytes data)
{
    if (!encoder->cbor) {
        add_text(encoder, stream, data);
        return;
    }
    begin_pair(&encoder->encoded, stream == RECORD_STDOUT ? STREAM_STDOUT : STREAM_STDERR);
    cbor_add_bytes(&encoder->encoded, data);
}

/* Takes `line`. CBOR carries only its member `key`. */
static void add_record(struct output_encoder *encoder, enum stream_record type, json_t *line,
                       const char *key)
{
    if (encoder->cbor) {
        begin_pair(&encoder->encoded, type);
        cbor_add_json(&encoder->encoded, json_object_get(line, key));
    } else {
        json_append(line, &encoder->encoded);
        buf_add_text(&encoder->encoded, "\n");
    }
    json_decref(line);
}

void output_add_command(struct output_encoder *encoder, json_t *command)
{
    add_record(encoder, STREAM_COMMAND, JSON("{so}", "command", command), "command");
}

void output_add_error(struct output_encoder *encoder, const struct error *err)
{
    json_t *line = JSON("{ss s{ss ss}}", "stream", "error", "data", "code", err->code, "message",
                        err->message);
    add_record(encoder, STREAM_ERROR, line, "data");
}

void output_add_filler(struct output_encoder *encoder)
{
    if (encoder->cbor)
        output_add_data(encoder, RECORD_STDOUT, bytes_of(NULL, 0));
    else
        buf_add_text(&encoder->encoded, "\n");
}

void output_finish(struct output_encoder *encoder)
{
    for (int stream = RECORD_STDOUT; stream <= RECORD_STDERR; stream++) {
        struct buf *partial = &encoder->partial[stream == RECORD_STDERR];
        if (partial->len > 0) {
            buf_clear(partial);
            add_text(encoder, stream, bytes_of_text("\xef\xbf\xbd"));
        }
    }
}
