#include "api/fields.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"

bool fields_is_name(const char *text)
{
    return !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_")];
}

static int decode_text(const struct field *field, const json_t *value, struct error *err)
{
    const char *text = json_string_value(value);
    int64_t len = (int64_t)json_string_length(value);
    if (!text || len < field->min || len > field->max)
        return fail_input(err, "%s must be a string of %" PRId64 " to %" PRId64 " bytes",
                          field->name, field->min, field->max);
    if (field->type == FIELD_NAME && !fields_is_name(text))
        return fail_input(err, "%s can have only letters, digits, - and _", field->name);
    *(const char **)field->target = text;
    return 0;
}

static int decode_int(const struct field *field, const json_t *value, struct error *err)
{
    int64_t number;
    if (!json_to_int(value, &number) || number < field->min || number > field->max)
        return fail_input(err, "%s must be an integer from %" PRId64 " to %" PRId64, field->name,
                          field->min, field->max);
    *(int64_t *)field->target = number;
    return 0;
}

/* The least is a day, as in the hosted API, so that seconds sent for ms lose nobody's files. */
static int decode_lifetime(const struct field *field, const json_t *value, struct error *err)
{
    const int64_t day = 86400000, longest = 3653 * day;
    bool is_never = json_is_number(value) && json_number_value(value) == 0;
    struct field range = {field->name, FIELD_INT, field->target, is_never ? 0 : day, longest};
    if (decode_int(&range, value, err) < 0)
        return fail_input(err, "%s must be 0 for never, or from 1 day to 10 years in ms",
                          field->name);
    return 0;
}

static int check_array(const struct field *field, const json_t *value, struct error *err)
{
    int64_t len = (int64_t)json_array_size(value);
    if (json_is_array(value) && len >= field->min && len <= field->max)
        return 0;
    return fail_input(err, "%s must be an array of %" PRId64 " to %" PRId64 " items", field->name,
                      field->min, field->max);
}

static int check_args(const struct field *field, const json_t *value, struct error *err)
{
    if (!json_is_array(value))
        return fail_input(err, "%s must be an array of strings", field->name);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        if (!json_is_string(item) || json_string_length(item) > FIELD_STRING_MAX)
            return fail_input(err, "%s[%zu] must be a string of at most %" PRId64 " bytes",
                              field->name, i, FIELD_STRING_MAX);
    }
    return 0;
}

static int check_env(const struct field *field, const json_t *value, struct error *err)
{
    if (!json_is_object(value))
        return fail_input(err, "%s must be an object of strings", field->name);
    const char *name;
    json_t *item;
    json_object_foreach ((json_t *)value, name, item) {
        if (!*name || strchr(name, '='))
            return fail_input(err, "%s has a name that is empty or holds \"=\"", field->name);
        if (!json_is_string(item) || strlen(name) + json_string_length(item) >= FIELD_STRING_MAX)
            return fail_input(err, "%s.%.64s must be a string of under %" PRId64 " bytes",
                              field->name, name, FIELD_STRING_MAX);
    }
    return 0;
}

static int decode(const struct field *field, const json_t *value, struct error *err)
{
    int result = 0;
    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_NAME:
        return decode_text(field, value, err);
    case FIELD_INT:
        return decode_int(field, value, err);
    case FIELD_BOOL:
        if (!json_is_boolean(value))
            return fail_input(err, "%s must be true or false", field->name);
        *(bool *)field->target = json_is_true(value);
        return 0;
    case FIELD_LIFETIME:
        return decode_lifetime(field, value, err);
    case FIELD_OBJECT:
        result = json_is_object(value) ? 0 : fail_input(err, "%s must be an object", field->name);
        break;
    case FIELD_ARRAY:
        result = check_array(field, value, err);
        break;
    case FIELD_ARGS:
        result = check_args(field, value, err);
        break;
    case FIELD_ENV:
        result = check_env(field, value, err);
        break;
    }
    if (result == 0)
        *(const json_t **)field->target = value;
    return result;
}

int fields_decode(const json_t *object, const struct field *fields, size_t count, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        /* The official clients pass on private members that begin with two underscores. */
        if (text_after(name, "__"))
            continue;
        const struct field *field = fields;
        while (field < fields + count && !text_equal(field->name, name))
            field++;
        if (field == fields + count)
            return fail_input(err, "unknown field \"%.64s\"", name);
        if (!json_is_null(value) && decode(field, value, err) < 0)
            return -1;
    }
    return 0;
}

int fields_check_items(const json_t *array, struct field item, struct error *err)
{
    const char *name = item.name;
    union {
        const void *pointer;
        int64_t number;
    } unused;
    item.target = &unused;
    for (size_t i = 0; i < json_array_size(array); i++) {
        item.name = PATH("%s[%zu]", name, i);
        if (decode(&item, json_array_get(array, i), err) < 0)
            return -1;
    }
    return 0;
}
