#include "broker/fields.h"

void fields_add(struct buf *fields, const char *name, const char *value)
{
    buf_add_terminated(fields, name);
    buf_add_terminated(fields, value);
}

size_t fields_count(struct bytes fields)
{
    size_t count = 0;
    for (struct header field; fields_next(&fields, &field);)
        count++;
    return count;
}

static int fold(char c)
{
    return c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool field_names_alike(const char *a, const char *b)
{
    for (; fold(*a) == fold(*b); a++, b++)
        if (!*a)
            return true;
    return false;
}

bool field_is_for_transport(const char *name)
{
    static const char *const names[] = {
        "connection", "content-length",    "keep-alive", "proxy-connection",
        "te",         "transfer-encoding", "upgrade",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (field_names_alike(name, names[i]))
            return true;
    return false;
}

void fields_drop_if(struct buf *fields, bool (*test)(const char *name, const void *context),
                    const void *context)
{
    struct bytes rest = buf_bytes(fields);
    size_t kept = 0;
    for (struct header field; fields_next(&rest, &field);) {
        if (test(field.name, context))
            continue;
        size_t len = (size_t)((const char *)rest.at - field.name);
        if (field.name != fields->data + kept)
            memmove(fields->data + kept, field.name, len);
        kept += len;
    }
    if (kept < fields->len) {
        fields->len = kept;
        fields->data[kept] = '\0';
    }
}

static bool is_alike(const char *name, const void *other)
{
    return field_names_alike(name, other);
}

void fields_drop(struct buf *fields, const char *name)
{
    fields_drop_if(fields, is_alike, name);
}
