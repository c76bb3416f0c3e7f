#include "http/field_list.h"

#include <strings.h>

#define SEPARATORS ", \t"

static const char *take_next(struct bytes *rest, const char *name)
{
    for (const char *key, *value; bytes_take_text(rest, &key) && bytes_take_text(rest, &value);)
        if (strcasecmp(key, name) == 0)
            return value;
    return NULL;
}

const char *fields_find(const struct buf *fields, const char *name)
{
    struct bytes rest = buf_bytes(fields);
    return take_next(&rest, name);
}

int fields_join(const struct buf *fields, const char *name, struct buf *out)
{
    int count = 0;
    struct bytes rest = buf_bytes(fields);
    for (const char *value; (value = take_next(&rest, name));) {
        buf_add_text(out, count++ > 0 ? ", " : "");
        buf_add_text(out, value);
    }
    return count;
}

bool fields_list_has(const struct buf *fields, const char *name, const char *item)
{
    struct bytes rest = buf_bytes(fields);
    for (const char *value; (value = take_next(&rest, name));)
        if (field_value_lists(value, item))
            return true;
    return false;
}

bool field_value_lists(const char *value, const char *item)
{
    for (size_t len; *(value += strspn(value, SEPARATORS)); value += len) {
        len = strcspn(value, SEPARATORS);
        if (strncasecmp(value, item, len) == 0 && !item[len])
            return true;
    }
    return false;
}
