/* A checked view of untrusted bytes. Only bytes_take moves the pointer. */
#pragma once

#include <string.h>

#include "base/scope.h"

struct bytes {
    const uint8_t *at;
    size_t len;
};

static inline struct bytes bytes_of(const void *at, size_t len)
{
    return (struct bytes){at, len};
}

static inline struct bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

static inline bool bytes_take(struct bytes *in, size_t n, struct bytes *out)
{
    if (n > in->len)
        return false;
    *out = (struct bytes){in->at, n};
    if (n > 0)
        *in = (struct bytes){in->at + n, in->len - n};
    return true;
}

/* A big-endian integer of `width` bytes. */
static inline bool bytes_take_uint(struct bytes *in, size_t width, uint64_t *out)
{
    struct bytes digits;
    if (!bytes_take(in, width, &digits))
        return false;
    *out = 0;
    for (size_t i = 0; i < width; i++)
        *out = *out << 8 | digits.at[i];
    return true;
}

static inline bool bytes_take_u32(struct bytes *in, uint32_t *out)
{
    uint64_t value;
    if (!bytes_take_uint(in, 4, &value))
        return false;
    *out = (uint32_t)value;
    return true;
}

/* A NUL-terminated string, which stays in the viewed bytes. */
static inline bool bytes_take_text(struct bytes *in, const char **out)
{
    const uint8_t *end = in->len ? memchr(in->at, 0, in->len) : NULL;
    struct bytes text;
    if (!end || !bytes_take(in, (size_t)(end - in->at) + 1, &text))
        return false;
    *out = (const char *)text.at;
    return true;
}

/* With its line feed. A last line that has none is left, as it may still be being written. */
static inline bool bytes_take_line(struct bytes *in, struct bytes *out)
{
    const uint8_t *end = in->len ? memchr(in->at, '\n', in->len) : NULL;
    return end && bytes_take(in, (size_t)(end - in->at) + 1, out);
}
