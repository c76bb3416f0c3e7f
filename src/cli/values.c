#include "cli/values.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/policy_file.h"
#include "cli/prompt.h"
#include "client/client.h"

static const char *const expectations[] = {
    [VALUE_TEXT] = "UTF-8 text",
    [VALUE_NUMBER] = "a number",
    [VALUE_DURATION] = "a number and a unit, such as 90s or 5m",
    [VALUE_SIZE] = "a number and a unit, such as 500M or 20G",
    [VALUE_TIME] = "a time ago such as 7d, or a date such as 2026-01-31 or 2026-01-31T09:30",
    [VALUE_BOOL] = "true or false",
    [VALUE_TEXTS] = "UTF-8 text",
    [VALUE_WORDS] = "words with commas between them",
    [VALUE_NUMBERS] = "a number",
    [VALUE_PAIRS] = "KEY=VALUE",
    [VALUE_MOUNTS] = "DRIVE:PATH or DRIVE:PATH:MODE",
};

/* Local time, unless it ends in Z or an offset. */
static bool parse_time(const char *text, int64_t *ret)
{
    static const char *const formats[] = {"%F", "%FT%R", "%F %R", "%FT%T", "%F %T"};
    if (text_to_duration_ms(text, ret)) {
        *ret = MAX(epoch_ms() - *ret, 0);
        return true;
    }
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        struct tm parts = {.tm_isdst = -1};
        const char *zone = strptime(text, formats[i], &parts);
        const char *end = zone && *zone ? strptime(zone, "%z", &parts) : zone;
        if (!end || *end)
            continue;
        int day = parts.tm_mday;
        int64_t offset = parts.tm_gmtoff;
        *ret = (*zone ? timegm(&parts) - offset : mktime(&parts)) * 1000;
        return *ret >= 0 && parts.tm_mday == day;
    }
    return false;
}

static json_t *parse_words(const char *text)
{
    auto_json *words = json_array();
    auto_free char *copy = must(strdup(text));
    for (char *rest = copy; rest;) {
        const char *word = text_trim(strsep(&rest, ","));
        if (!*word || json_array_append_new(words, json_string(word)) < 0)
            return NULL;
    }
    return TAKE(words);
}

static json_t *parse_pair(const char *text)
{
    const char *equals = strchr(text, '=');
    return equals && equals != text ? json_pack("{s#s}", text, (int)(equals - text), equals + 1)
                                    : NULL;
}

static json_t *parse_mount(const char *text)
{
    auto_free char *copy = must(strdup(text));
    char *mode = copy;
    const char *drive = strsep(&mode, ":"), *path = strsep(&mode, ":");
    if (!*drive || !path || !*path)
        return NULL;
    return json_pack("{s{ss ss}}", path, "drive", drive, "mode", mode ? mode : "read-write");
}

/* Returns NULL if `text` is not of that kind. */
static json_t *parse(enum value_kind kind, const char *text)
{
    int64_t n;
    switch (kind) {
    case VALUE_TEXT:
        return json_string(text);
    case VALUE_NUMBER:
        return text_to_int(text, 0, INT32_MAX, &n) ? json_integer(n) : NULL;
    case VALUE_DURATION:
        return text_to_duration_ms(text, &n) || text_to_int(text, 0, 0, &n) ? json_integer(n)
                                                                            : NULL;
    case VALUE_SIZE:
        return text_to_size(text, &n) ? json_integer(n) : NULL;
    case VALUE_TIME:
        return parse_time(text, &n) ? json_integer(n) : NULL;
    case VALUE_BOOL:
        return text_equal(text, "true") ? json_true()
                                        : (text_equal(text, "false") ? json_false() : NULL);
    case VALUE_TEXTS:
        return json_pack("[s]", text);
    case VALUE_WORDS:
        return parse_words(text);
    case VALUE_NUMBERS:
        return json_pack("[o]", parse(VALUE_NUMBER, text));
    case VALUE_PAIRS:
        return parse_pair(text);
    case VALUE_MOUNTS:
        return parse_mount(text);
    case VALUE_POLICY_FILE:
    case VALUE_SECRET_FILE:
        break;
    }
    return NULL;
}

static json_t *read_secret_file(const char *path, struct error *err)
{
    auto_buf secret = {0};
    if (read_secret(path, NULL, &secret, err) < 0)
        return NULL;
    json_t *value = json_string(secret.data);
    if (!value)
        error_set(err, 400, USAGE_ERROR, "%s is not UTF-8", path);
    return value;
}

static json_t *parse_value(const struct flag *flag, const char *label, const char *text,
                           struct error *err)
{
    if (flag->none && (!flag->value || text_equal(text, "none")))
        return must(json_loads(flag->none, JSON_DECODE_ANY, NULL));
    if (flag->kind == VALUE_POLICY_FILE)
        return policy_file_read(text, err);
    if (flag->kind == VALUE_SECRET_FILE)
        return read_secret_file(text, err);
    json_t *value = parse(flag->kind, text);
    if (!value)
        error_set(err, 400, USAGE_ERROR, "%s needs %s, not \"%.100s\"", label,
                  expectations[flag->kind], text);
    return value;
}

int value_put(json_t *request, const struct flag *flag, const char *label, const char *text,
              struct error *err)
{
    auto_json *value = parse_value(flag, label, text, err);
    if (!value)
        return -1;
    auto_free char *field = must(strdup(flag->field));
    char *rest = field;
    const char *key = strsep(&rest, ".");
    for (; rest; key = strsep(&rest, ".")) {
        if (!json_object_get(request, key))
            json_object_set_new(request, key, json_object());
        request = json_object_get(request, key);
    }
    json_t *present = json_object_get(request, key);
    if (flag->kind < VALUE_TEXTS ||
        (json_array_extend(present, value) < 0 && json_object_update(present, value) < 0))
        json_object_set(request, key, value);
    return 0;
}

static bool is_field_of(const struct flag *table, const struct flag *flag)
{
    while (table->name && table != flag)
        table++;
    return table->field;
}

int values_put(json_t *request, const struct args *args, const struct flag *table,
               struct error *err)
{
    for (size_t i = 0; i < args->flag_count; i++) {
        const struct flag *flag = args->flags[i].flag;
        if (is_field_of(table, flag) &&
            value_put(request, flag, PATH("--%s", flag->name), args->flags[i].value, err) < 0)
            return -1;
    }
    return 0;
}

int values_add_query(struct buf *path, const struct args *args, const struct flag *table,
                     struct error *err)
{
    auto_json *query = json_object();
    if (values_put(query, args, table, err) < 0)
        return -1;
    const char *key, *member;
    json_t *value, *part;
    json_object_foreach (query, key, value) {
        if (json_is_string(value))
            client_add_query(path, key, json_string_value(value));
        else if (json_is_integer(value))
            client_add_query(path, key, PATH("%" PRId64, (int64_t)json_integer_value(value)));
        json_object_foreach (value, member, part) {
            auto_buf pair = {0};
            buf_printf(&pair, "%s:%s", member, json_string_value(part));
            client_add_query(path, key, pair.data);
        }
    }
    return 0;
}

json_t *value_at(const json_t *object, const char *field)
{
    const char *dot = strchr(field, '.');
    if (!dot)
        return json_object_get(object, field);
    return value_at(json_object_get(object, PATH("%.*s", (int)(dot - field), field)), dot + 1);
}
