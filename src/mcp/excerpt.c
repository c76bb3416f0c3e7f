#include "mcp/excerpt.h"

#include "base/text.h"

#define HEAD_SIZE ((size_t)6 * KIB)
/* The longer part, since a failure's cause is usually near the end. */
#define TAIL_SIZE ((size_t)10 * KIB)
#define REPLACEMENT "\xef\xbf\xbd"

static struct bytes without_split_start(struct bytes data)
{
    struct bytes skipped;
    for (int i = 0; i < 3 && data.len > 0 && (data.at[0] & 0xc0) == 0x80; i++)
        bytes_take(&data, 1, &skipped);
    return data;
}

static struct bytes without_split_end(struct bytes data)
{
    struct bytes rest = data;
    for (uint32_t character; utf8_take(&rest, &character);)
        continue;
    return bytes_of(data.at, data.len - rest.len);
}

void excerpt_free(struct excerpt *excerpt)
{
    buf_free(&excerpt->head);
    buf_free(&excerpt->tail);
}

void excerpt_add(struct excerpt *excerpt, struct bytes data)
{
    excerpt->total += (int64_t)data.len;
    struct bytes part;
    if (bytes_take(&data, MIN(data.len, HEAD_SIZE - excerpt->head.len), &part) && part.len > 0)
        buf_add(&excerpt->head, part.at, part.len);
    if (data.len > TAIL_SIZE)
        bytes_take(&data, data.len - TAIL_SIZE, &part);
    if (data.len > 0)
        buf_add(&excerpt->tail, data.at, data.len);
    if (excerpt->tail.len > TAIL_SIZE)
        buf_consume(&excerpt->tail, excerpt->tail.len - TAIL_SIZE);
}

struct excerpt_parts excerpt_split(struct excerpt *excerpt)
{
    if (excerpt->total == (int64_t)(excerpt->head.len + excerpt->tail.len)) {
        buf_add(&excerpt->head, buf_text(&excerpt->tail), excerpt->tail.len);
        return (struct excerpt_parts){buf_bytes(&excerpt->head)};
    }
    struct bytes head = without_split_end(buf_bytes(&excerpt->head));
    struct bytes tail = without_split_start(buf_bytes(&excerpt->tail));
    return (struct excerpt_parts){head, tail, excerpt->total - (int64_t)(head.len + tail.len)};
}

void slice_free(struct slice *slice)
{
    buf_free(&slice->data);
}

void slice_add(struct slice *slice, struct bytes data)
{
    int64_t len = (int64_t)data.len;
    int64_t from = MAX(0, slice->offset - slice->total);
    int64_t to = MIN(len, slice->offset + slice->limit - slice->total);
    if (from < to)
        buf_add(&slice->data, data.at + from, (size_t)(to - from));
    slice->total += len;
}

bool slice_has_more(const struct slice *slice)
{
    return slice->total > slice->offset + slice->limit;
}

struct bytes slice_characters(const struct slice *slice, bool may_grow, int64_t *ret_offset)
{
    struct bytes data = buf_bytes(&slice->data);
    if (slice->offset > 0)
        data = without_split_start(data);
    *ret_offset = slice->offset + (int64_t)(slice->data.len - data.len);
    return may_grow || slice_has_more(slice) ? without_split_end(data) : data;
}

bool utf8_is_text(struct bytes data)
{
    auto_json *valid = json_stringn(data.len ? (const char *)data.at : "", data.len);
    return valid && strlen(json_string_value(valid)) == data.len;
}

void utf8_add_repaired(struct buf *out, struct bytes data)
{
    uint32_t character;
    for (struct bytes from = data; utf8_take(&data, &character); from = data) {
        if (character == UTF8_INVALID)
            buf_add_text(out, REPLACEMENT);
        else
            buf_add(out, from.at, from.len - data.len);
    }
    if (data.len > 0)
        buf_add_text(out, REPLACEMENT);
}
