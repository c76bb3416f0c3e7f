#include "policy/shape.h"

#include <ctype.h>

#include "base/text.h"

const json_t *shape_member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int fail_unknown(const char *key, const char *const *members, const char *field,
                        struct error *err)
{
    auto_buf known = {0};
    for (const char *const *member = members; *member; member++)
        buf_printf(&known, "%s%s", member == members ? "" : ", ", *member);
    return fail_input(err, "%s.%.64s is an unknown field; here there can be: %s", field, key,
                      buf_text(&known));
}

int shape_object(const json_t *value, const char *const *members, const char *field,
                 struct error *err)
{
    if (!json_is_object(value))
        return fail_input(err, "%s must be an object", field);
    const char *key;
    json_t *item;
    json_object_foreach ((json_t *)value, key, item) {
        const char *const *member = members;
        while (*member && !text_equal(*member, key))
            member++;
        /* The official clients pass on private members that begin with two underscores. */
        if (!*member && !text_after(key, "__"))
            return fail_unknown(key, members, field, err);
    }
    return 0;
}

int shape_array(const json_t *value, size_t count_max, const char *field, struct error *err)
{
    if (!json_is_array(value))
        return fail_input(err, "%s must be an array", field);
    if (json_array_size(value) > count_max)
        return fail_input(err, "%s can have at most %zu items", field, count_max);
    return 0;
}

const char *shape_text(const json_t *value, size_t len_max, const char *field, struct error *err)
{
    const char *text = json_string_value(value);
    if (!text)
        (void)fail_input(err, "%s must be a string", field);
    else if (json_string_length(value) > len_max)
        (void)fail_input(err, "%s can have at most %zu bytes", field, len_max);
    else if (strlen(text) != json_string_length(value))
        (void)fail_input(err, "%s cannot hold a NUL", field);
    else
        return text;
    return NULL;
}

bool shape_is_token(const char *text)
{
    /* Not strspn, which would build a table for each header of each brokered request. */
    const char *end = text;
    while (isalnum((unsigned char)*end) || (*end && strchr("-!#$%&'*+.^_`|~", *end)))
        end++;
    return end > text && !*end;
}
