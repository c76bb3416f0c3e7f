#include "base/json.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/io.h"

const char *json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t json_int_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_bool_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

bool json_to_int(const json_t *value, int64_t *ret)
{
    double real = json_real_value(value);
    bool fits = real >= -0x1p63 && real < 0x1p63;
    *ret = json_is_integer(value) ? json_integer_value(value) : fits ? (int64_t)real : 0;
    return json_is_integer(value) || (json_is_real(value) && fits && real == (double)*ret);
}

void json_put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, json_string(text));
}

void json_put_int(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static int append_piece(const char *piece, size_t len, void *out)
{
    buf_add(out, piece, len);
    return 0;
}

static void append_by_jansson(const json_t *value, struct buf *out)
{
    json_dump_callback(value, append_piece, out, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
}

static void append_string(const char *text, size_t len, struct buf *out)
{
    size_t plain = 0;
    for (uint8_t c; plain < len && (c = (uint8_t)text[plain]) >= ' '; plain++)
        if (c > '~' || c == '"' || c == '\\')
            break;
    if (plain < len) {
        auto_json *string = json_stringn_nocheck(text, len);
        append_by_jansson(string, out);
        return;
    }
    char *room = buf_reserve(out, len + 2);
    room[0] = room[len + 1] = '"';
    memcpy(room + 1, text, len);
    buf_grew(out, len + 2);
}

static void append_object(const json_t *object, struct buf *out)
{
    const char *key;
    json_t *member;
    char before = '{';
    json_object_foreach ((json_t *)object, key, member) {
        buf_add(out, &before, 1);
        before = ',';
        append_string(key, strlen(key), out);
        buf_add(out, ":", 1);
        json_append(member, out);
    }
    buf_add_text(out, before == '{' ? "{}" : "}");
}

static void append_array(const json_t *array, struct buf *out)
{
    buf_add(out, "[", 1);
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0)
            buf_add(out, ",", 1);
        json_append(json_array_get(array, i), out);
    }
    buf_add(out, "]", 1);
}

/* Jansson writes the same bytes, but took a third of a read's instructions. It gets the hard cases.
 */
void json_append(const json_t *value, struct buf *out)
{
    char digits[sizeof "-9223372036854775808"];
    if (json_is_object(value))
        append_object(value, out);
    else if (json_is_array(value))
        append_array(value, out);
    else if (json_is_string(value))
        append_string(json_string_value(value), json_string_length(value), out);
    else if (json_is_integer(value))
        buf_add(out, digits,
                (size_t)sprintf(digits, "%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    else if (json_is_boolean(value))
        buf_add_text(out, json_is_true(value) ? "true" : "false");
    else
        append_by_jansson(value, out);
}

json_t *json_parse_object(struct bytes text)
{
    json_t *value = json_loadb((const char *)text.at, text.len, 0, NULL);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

json_t *json_read_file(const char *path)
{
    auto_buf content = {0};
    return file_read(path, MIB, &content) < 0 ? NULL : json_parse_object(buf_bytes(&content));
}

int json_replace_file(const char *path, const json_t *value)
{
    auto_buf content = {0};
    json_append(value, &content);
    buf_add_text(&content, "\n");
    return file_replace(path, buf_bytes(&content), 0600);
}

int json_to_memfd(const char *name, const json_t *value)
{
    auto_buf text = {0};
    json_append(value, &text);
    auto_fd fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 || io_write_at(fd, buf_bytes(&text), 0) < 0 ? -1 : fd_take(&fd);
}
