/*
 * Servers, and the proxies in front of them, tidy a path in several steps, and each has its own
 * choice and order of them. So the readings of a path are all that any sequence of steps makes of
 * it. Most paths have one, and few have more than three.
 */
#include "policy/target.h"

#include <ctype.h>

/* Each byte that a step may act on, but for the slash and the dot. */
#define SPECIAL "%\\;?#"

static bool is_among(uint8_t c, const char *set)
{
    return c && strchr(set, c);
}

/* Takes up to the first of the separators, and drops that. */
static struct bytes take_until(struct bytes *rest, const char *separators)
{
    size_t len = 0;
    while (len < rest->len && !is_among(rest->at[len], separators))
        len++;
    struct bytes piece = {0};
    bytes_take(rest, MIN(len + 1, rest->len), &piece);
    return bytes_of(piece.at, len);
}

static void decode(struct bytes text, const char *kept, bool plus_is_space, struct buf *out)
{
    char *to = buf_reserve(out, text.len);
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.at[i];
        if (c == '%' && i + 2 < text.len && isxdigit(text.at[i + 1]) && isxdigit(text.at[i + 2])) {
            const char digits[] = {(char)text.at[i + 1], (char)text.at[i + 2], 0};
            uint8_t meant = (uint8_t)strtoul(digits, NULL, 16);
            if (!is_among(meant, kept)) {
                c = meant;
                i += 2;
            }
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        to[len++] = (char)c;
    }
    buf_grew(out, len);
}

void path_decode(struct bytes text, struct buf *out)
{
    decode(text, "", false, out);
}

static void decode_within_segments(struct bytes path, struct buf *out)
{
    decode(path, "/" SPECIAL, false, out);
}

static void turn_backslashes(struct bytes path, struct buf *out)
{
    buf_add(out, path.at, path.len);
    for (size_t i = 0; i < out->len; i++)
        if (out->data[i] == '\\')
            out->data[i] = '/';
}

static void merge_slashes(struct bytes path, struct buf *out)
{
    for (size_t i = 0; i < path.len; i++)
        if (i == 0 || path.at[i] != '/' || path.at[i - 1] != '/')
            buf_add(out, path.at + i, 1);
}

/* Servlet containers drop ";name=value" from each segment, which makes ".." of "..;". */
static void drop_parameters(struct bytes path, struct buf *out)
{
    bool in_parameter = false;
    for (size_t i = 0; i < path.len; i++) {
        in_parameter = path.at[i] == ';' || (in_parameter && path.at[i] != '/');
        if (!in_parameter)
            buf_add(out, path.at + i, 1);
    }
}

static void resolve_dots(struct bytes path, struct buf *out)
{
    char *to = buf_reserve(out, path.len);
    size_t len = 0;
    for (size_t start = 0, end; start < path.len; start = end) {
        const uint8_t *slash = memchr(path.at + start + 1, '/', path.len - start - 1);
        end = slash ? (size_t)(slash - path.at) : path.len;
        size_t size = end - start;
        if (size < 2 || size > 3 || memcmp(path.at + start, "/..", size) != 0) {
            memcpy(to + len, path.at + start, size);
            len += size;
            continue;
        }
        const char *parent = size == 3 ? memrchr(to, '/', len) : NULL;
        len = parent ? (size_t)(parent - to) : len;
        if (!slash)
            to[len++] = '/';
    }
    buf_grew(out, len);
}

/* What parses a decoded path again ends it at these, or at a NUL. */
static void end_at_delimiter(struct bytes path, struct buf *out)
{
    buf_add(out, path.at, strcspn((const char *)path.at, "?#"));
}

static void end_at_semicolon(struct bytes path, struct buf *out)
{
    struct bytes kept = take_until(&path, ";");
    buf_add(out, kept.at, kept.len);
}

/* To a URL parser, "//host/path" names a host. */
static void drop_authority(struct bytes path, struct buf *out)
{
    const char *text = (const char *)path.at;
    size_t slashes = strspn(text, "/");
    size_t skipped = slashes > 1 ? slashes + strcspn(text + slashes, "/") : 0;
    if (skipped < path.len)
        buf_add(out, text + skipped, path.len - skipped);
    else
        buf_add_text(out, "/");
}

static const struct {
    void (*apply)(struct bytes path, struct buf *out);
    bool decodes;
} steps[] = {
    {path_decode, true}, {decode_within_segments, true},
    {turn_backslashes},  {merge_slashes},
    {drop_parameters},   {resolve_dots},
    {end_at_delimiter},  {end_at_semicolon},
    {drop_authority},
};

static bool is_known(const struct path_readings *readings, const struct buf *text)
{
    for (size_t i = 0; i < readings->count; i++) {
        const struct buf *known = &readings->items[i].text;
        if (known->len == text->len && memcmp(known->data, text->data, text->len) == 0)
            return true;
    }
    return false;
}

bool path_readings_find(const char *target, struct path_readings *into)
{
    if (*target != '/' && strcmp(target, "*") != 0)
        return false;
    into->count = 1;
    into->items[0] = (struct path_reading){0};
    buf_add(&into->items[0].text, target, strcspn(target, "?"));
    const char *sent = into->items[0].text.data;
    if (!strpbrk(sent, SPECIAL) && !strstr(sent, "//") && !strstr(sent, "/."))
        return true;

    auto_buf next = {0};
    for (size_t i = 0; i < into->count; i++) {
        const struct path_reading *from = &into->items[i];
        for (size_t step = 0; step < ARRAY_LEN(steps); step++) {
            buf_clear(&next);
            steps[step].apply(buf_bytes(&from->text), &next);
            if (is_known(into, &next))
                continue;
            if (into->count == PATH_READINGS_MAX)
                return false;
            into->items[into->count++] =
                (struct path_reading){next, from->is_decoded || steps[step].decodes};
            next = (struct buf){0};
        }
    }
    return true;
}

void path_readings_free(struct path_readings *readings)
{
    while (readings->count > 0)
        buf_free(&readings->items[--readings->count].text);
}

unsigned query_quirks(const char *target)
{
    const char *query = strchrnul(target, '?');
    return (strchr(query, '+') ? QUERY_KEEPS_PLUS : 0) |
           (strchr(query, ';') ? QUERY_SPLITS_AT_SEMICOLON : 0) |
           (strchr(target, '#') ? QUERY_KEEPS_FRAGMENT : 0);
}

struct query query_open(const char *target, unsigned quirks)
{
    struct bytes rest = bytes_of(target, strcspn(target, quirks & QUERY_KEEPS_FRAGMENT ? "" : "#"));
    take_until(&rest, "?");
    return (struct query){rest, quirks};
}

bool query_next(struct query *query)
{
    struct bytes pair = {0};
    while (pair.len == 0 && query->rest.len > 0)
        pair = take_until(&query->rest, query->quirks & QUERY_SPLITS_AT_SEMICOLON ? "&;" : "&");
    if (pair.len == 0)
        return false;
    bool plus_is_space = !(query->quirks & QUERY_KEEPS_PLUS);
    buf_clear(&query->key);
    buf_clear(&query->value);
    decode(take_until(&pair, "="), "", plus_is_space, &query->key);
    decode(pair, "", plus_is_space, &query->value);
    return true;
}

void query_close(struct query *query)
{
    buf_free(&query->key);
    buf_free(&query->value);
}
