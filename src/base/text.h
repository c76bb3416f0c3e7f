#pragma once

#include "base/buf.h"

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* Returns what follows `prefix`, or NULL if `text` does not begin with it. */
const char *text_after(const char *text, const char *prefix);

/* Copies as much as fits, and returns whether all did. */
bool text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* Makes one line of valid UTF-8 that cannot steer a terminal, in place. */
void text_make_printable(char *text);

/* Decimal digits only, and within [min, max]. */
bool text_to_int(const char *text, int64_t min, int64_t max, int64_t *ret);
/* "90s", "5m", "30 seconds", "1.5h". The unit is required. */
bool text_to_duration_ms(const char *text, int64_t *ret);
/* "512M", "64 GB", "1GiB". Units are powers of 1024, and required unless the size is 0. */
bool text_to_size(const char *text, int64_t *ret);

#define UTF8_INVALID UINT32_C(0xfffd)

/*
 * Takes one character. Each longest invalid prefix yields UTF8_INVALID, so the result does not
 * depend on how the input was split. Takes nothing and returns false if `in` is empty or ends
 * inside a character.
 */
bool utf8_take(struct bytes *in, uint32_t *ret);
