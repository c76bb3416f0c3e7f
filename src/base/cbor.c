#include "base/cbor.h"

enum {
    SIMPLE = 7,
    SIMPLE_FALSE = 20,
    SIMPLE_TRUE,
    SIMPLE_NULL,
    ONE_BYTE_FOLLOWS = 24
};

#define DEPTH_MAX 16

static void add_head(struct buf *out, unsigned major, uint64_t value)
{
    if (value < ONE_BYTE_FOLLOWS) {
        buf_add_uint(out, 1, major << 5 | value);
        return;
    }
    unsigned log_width = value <= UINT8_MAX    ? 0
                         : value <= UINT16_MAX ? 1
                                               : 2 + (value > UINT32_MAX);
    buf_add_uint(out, 1, major << 5 | (ONE_BYTE_FOLLOWS + log_width));
    buf_add_uint(out, (size_t)1 << log_width, value);
}

void cbor_add_head(struct buf *out, enum cbor_major major, uint64_t value)
{
    add_head(out, major, value);
}

static void add_string(struct buf *out, enum cbor_major major, struct bytes data)
{
    add_head(out, major, data.len);
    buf_add(out, data.at, data.len);
}

void cbor_add_bytes(struct buf *out, struct bytes data)
{
    add_string(out, CBOR_BYTES, data);
}

void cbor_add_json(struct buf *out, const json_t *value)
{
    const char *key;
    json_t *member;
    json_int_t number = json_integer_value(value);
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        add_head(out, CBOR_MAP, json_object_size(value));
        json_object_foreach ((json_t *)value, key, member) {
            add_string(out, CBOR_TEXT, bytes_of_text(key));
            cbor_add_json(out, member);
        }
        break;
    case JSON_ARRAY:
        add_head(out, CBOR_ARRAY, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            cbor_add_json(out, json_array_get(value, i));
        break;
    case JSON_STRING:
        add_string(out, CBOR_TEXT, bytes_of(json_string_value(value), json_string_length(value)));
        break;
    case JSON_INTEGER:
        add_head(out, number < 0 ? CBOR_NEGATIVE : CBOR_UINT,
                 (uint64_t)(number < 0 ? -1 - number : number));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        add_head(out, SIMPLE, json_is_true(value) ? SIMPLE_TRUE : SIMPLE_FALSE);
        break;
    default:
        add_head(out, SIMPLE, SIMPLE_NULL);
    }
}

static bool take_head(struct bytes *in, unsigned *ret_major, uint64_t *ret_value)
{
    uint64_t first;
    if (!bytes_take_uint(in, 1, &first))
        return false;
    *ret_major = (unsigned)(first >> 5);
    *ret_value = first & 31;
    if (*ret_value < ONE_BYTE_FOLLOWS)
        return true;
    uint64_t log_width = *ret_value - ONE_BYTE_FOLLOWS;
    return *ret_major != SIMPLE && log_width <= 3 &&
           bytes_take_uint(in, (size_t)1 << log_width, ret_value);
}

bool cbor_take_head(struct bytes *in, enum cbor_major major, uint64_t *ret)
{
    unsigned found;
    return take_head(in, &found, ret) && found == major;
}

bool cbor_take_bytes(struct bytes *in, struct bytes *ret)
{
    uint64_t len;
    return cbor_take_head(in, CBOR_BYTES, &len) && bytes_take(in, len, ret);
}

static json_t *take_value(struct bytes *in, int depth);

static json_t *take_container(struct bytes *in, bool is_map, uint64_t count, int depth)
{
    auto_json *container = is_map ? json_object() : json_array();
    for (uint64_t i = 0; i < count; i++) {
        auto_json *key = is_map ? take_value(in, depth) : NULL;
        json_t *member = take_value(in, depth);
        if ((is_map ? json_object_set_new(container, json_string_value(key), member)
                    : json_array_append_new(container, member)) < 0)
            return NULL;
    }
    return TAKE(container);
}

static json_t *take_value(struct bytes *in, int depth)
{
    unsigned major;
    uint64_t value;
    struct bytes text;
    if (depth > DEPTH_MAX || !take_head(in, &major, &value) || value > INT64_MAX)
        return NULL;
    switch (major) {
    case CBOR_UINT:
        return json_integer((json_int_t)value);
    case CBOR_NEGATIVE:
        return json_integer(-1 - (json_int_t)value);
    case CBOR_TEXT:
        return bytes_take(in, value, &text) ? json_stringn((const char *)text.at, text.len) : NULL;
    case CBOR_ARRAY:
    case CBOR_MAP:
        return take_container(in, major == CBOR_MAP, value, depth + 1);
    case SIMPLE:
        if (value == SIMPLE_NULL)
            return json_null();
        return value == SIMPLE_TRUE ? json_true() : value == SIMPLE_FALSE ? json_false() : NULL;
    default:
        return NULL;
    }
}

json_t *cbor_take_json(struct bytes *in)
{
    return take_value(in, 0);
}
