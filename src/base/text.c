#include "base/text.h"

#include <ctype.h>
#include <strings.h>

const char *text_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool text_copy(char *to, size_t size, const char *from)
{
    size_t len = strnlen(from, size - 1);
    bool whole = from[len] == '\0';
    memmove(to, from, len);
    to[len] = '\0';
    return whole;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t len = strlen(text);
    while (len > 0 && isspace((unsigned char)text[len - 1]))
        text[--len] = '\0';
    return text;
}

void text_make_printable(char *text)
{
    struct bytes rest = bytes_of_text(text);
    while (rest.len > 0) {
        size_t before = rest.len;
        uint32_t character;
        if (!utf8_take(&rest, &character)) {
            *text = '\0';
            return;
        }
        size_t len = before - rest.len;
        if (character == '\n' || character == '\r' || character == '\t')
            *text = ' ';
        else if (character < 0x20 || (character >= 0x7f && character < 0xa0) ||
                 character == UTF8_INVALID)
            memset(text, '?', len);
        text += len;
    }
}

bool text_to_int(const char *text, int64_t min, int64_t max, int64_t *ret)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < min || value > max)
        return false;
    *ret = value;
    return true;
}

struct unit {
    const char *names[6];
    int64_t factor;
};

static bool to_quantity(const char *text, const struct unit *units, size_t count, int64_t *ret)
{
    char *end;
    double amount = strtod(text, &end);
    if (!isdigit((unsigned char)*text) || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    for (const struct unit *unit = units; unit < units + count; unit++) {
        for (const char *const *name = unit->names; *name; name++) {
            double value = amount * (double)unit->factor;
            if (strcasecmp(end, *name) == 0 && value < 0x1p60) {
                *ret = (int64_t)(value + 0.5);
                return true;
            }
        }
    }
    return false;
}

bool text_to_duration_ms(const char *text, int64_t *ret)
{
    static const struct unit units[] = {
        {{"ms", "millisecond", "milliseconds"}, 1},
        {{"s", "sec", "secs", "second", "seconds"}, 1000},
        {{"m", "min", "mins", "minute", "minutes"}, 60000},
        {{"h", "hr", "hrs", "hour", "hours"}, 3600000},
        {{"d", "day", "days"}, 86400000},
    };
    return to_quantity(text, units, ARRAY_LEN(units), ret);
}

bool text_to_size(const char *text, int64_t *ret)
{
    static const struct unit units[] = {
        {{"k", "kb", "kib"}, KIB},
        {{"m", "mb", "mib"}, MIB},
        {{"g", "gb", "gib"}, GIB},
        {{"t", "tb", "tib"}, 1024 * GIB},
    };
    return text_to_int(text, 0, 0, ret) || to_quantity(text, units, ARRAY_LEN(units), ret);
}

bool utf8_take(struct bytes *in, uint32_t *ret)
{
    if (in->len == 0)
        return false;
    uint8_t first = in->at[0];
    size_t len = first < 0xc2 || first > 0xf4 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    uint32_t value = len > 1 ? first & (0xffU >> (len + 1)) : first < 0x80 ? first : UTF8_INVALID;

    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    uint8_t high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    size_t used = 1;
    for (; used < len; used++, low = 0x80, high = 0xbf) {
        if (used == in->len)
            return false;
        if (in->at[used] < low || in->at[used] > high) {
            value = UTF8_INVALID;
            break;
        }
        value = value << 6 | (in->at[used] & 0x3fU);
    }
    struct bytes taken;
    *ret = value;
    return bytes_take(in, used, &taken);
}
