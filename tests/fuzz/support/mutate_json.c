#include "mutate_json.h"

#include "fuzz.h"

#define POOL_SIZE 1024
#define TEXT_MAX 600

/* Members that have been seen, each as [name, value], to be put elsewhere. */
static json_t *pool[POOL_SIZE];
static size_t pool_count;
static uint64_t state;

static size_t below(size_t limit)
{
    state = state * UINT64_C(6364136223846793005) + 1;
    return (size_t)(state >> 33) % limit;
}

static void remember(const char *name, const json_t *value)
{
    json_t **slot = &pool[pool_count < POOL_SIZE ? pool_count++ : below(POOL_SIZE)];
    json_decref(*slot);
    *slot = JSON("[so]", name, json_deep_copy(value));
}

static json_t *edge_number(void)
{
    json_int_t power = (json_int_t)(UINT64_MAX >> (1 + below(63)));
    return json_integer(below(8) ? power - (json_int_t)below(2) + (power < INT64_MAX) : -power);
}

static json_t *changed_text(const json_t *value, byte_mutator *mutate_bytes)
{
    char text[TEXT_MAX];
    size_t len = MIN(json_string_length(value), sizeof text);
    memcpy(text, json_string_value(value), len);
    if (len > 0 && below(16) == 0) {
        for (size_t longer = below(sizeof text); len < longer; len++)
            text[len] = text[len - 1];
    } else {
        len = mutate_bytes((uint8_t *)text, len, sizeof text);
    }
    return json_stringn(text, len) ?: json_string("\xc3\xa9");
}

static json_t *any_value(void)
{
    static const char *const odd[] = {"null", "true", "false", "0", "1.5", "\"\"", "[]", "{}"};
    if (pool_count > 0 && below(2))
        return json_deep_copy(json_array_get(pool[below(pool_count)], 1));
    return json_loads(odd[below(ARRAY_LEN(odd))], JSON_DECODE_ANY, NULL);
}

static json_t *changed(json_t *value, byte_mutator *mutate_bytes);

static void change_object(json_t *object, byte_mutator *mutate_bytes)
{
    void *member = json_object_iter(object);
    for (size_t skipped = member ? below(json_object_size(object)) : 0; skipped > 0; skipped--)
        member = json_object_iter_next(object, member);
    auto_json *name = json_string(member ? json_object_iter_key(member) : "a");
    const char *key = json_string_value(name);
    json_t *value = json_object_iter_value(member);
    if (value)
        remember(key, value);
    size_t choice = below(10);
    if (pool_count > 0 && (choice < 2 || !value)) {
        const json_t *other = pool[below(pool_count)];
        json_object_set_new(object, json_string_value(json_array_get(other, 0)),
                            json_deep_copy(json_array_get(other, 1)));
    } else if (choice == 2 || !value) {
        json_object_del(object, key);
    } else if (choice == 3) {
        auto_json *other = changed_text(name, mutate_bytes);
        json_object_set_new(object, json_string_value(other), json_deep_copy(value));
    } else {
        json_object_set_new(object, key, changed(value, mutate_bytes));
    }
}

static void change_array(json_t *array, byte_mutator *mutate_bytes)
{
    size_t index = below(json_array_size(array) ?: 1), choice = below(8);
    json_t *item = json_array_get(array, index);
    if (!item || choice == 0)
        json_array_append_new(array, item ? json_deep_copy(item) : any_value());
    else if (choice == 1)
        json_array_remove(array, index);
    else
        json_array_set_new(array, index, changed(item, mutate_bytes));
}

static json_t *changed(json_t *value, byte_mutator *mutate_bytes)
{
    if (below(12) == 0)
        return any_value();
    if (json_is_string(value))
        return changed_text(value, mutate_bytes);
    if (json_is_number(value))
        return edge_number();
    if (json_is_object(value))
        change_object(value, mutate_bytes);
    else if (json_is_array(value))
        change_array(value, mutate_bytes);
    else
        return json_boolean(!json_is_true(value));
    return json_incref(value);
}

bool mutate_json(struct bytes in, unsigned seed, byte_mutator *mutate_bytes, struct buf *out)
{
    state = seed;
    size_t start = 0, found = 0;
    for (size_t i = 1; i < in.len; i++)
        if ((in.at[i] == '{' || in.at[i] == '[') && (i == 1 || in.at[i - 1] == *FUZZ_SEPARATOR) &&
            below(++found) == 0)
            start = i;
    json_error_t end;
    auto_json *value = found ? json_loadb((const char *)in.at + start, in.len - start,
                                          JSON_DISABLE_EOF_CHECK, &end)
                             : NULL;
    if (!value)
        return false;
    auto_json *other = changed(value, mutate_bytes);
    buf_add(out, in.at, start);
    json_append(other, out);
    size_t rest = start + (size_t)end.position;
    buf_add(out, in.at + rest, in.len - rest);
    return true;
}
