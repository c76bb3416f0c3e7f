#include "base/json.h"

#include "base/file.h"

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

void json_append(const json_t *value, struct buf *out)
{
    json_dump_callback(value, append_piece, out,
                       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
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
