/* A growing byte buffer. A NUL always follows its content, so it can be read as text. */
#pragma once

#include "base/bytes.h"

struct buf {
    char *data;
    size_t len;
    size_t capacity;
};

void buf_free(struct buf *buf);
#define auto_buf CLEANUP(buf_free) struct buf

/* Returns room for `n` more bytes; buf_grew then counts those that were filled. */
char *buf_reserve(struct buf *buf, size_t n);
void buf_grew(struct buf *buf, size_t n);

void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_text(struct buf *buf, const char *text);
void buf_add_uint(struct buf *buf, size_t width, uint64_t value);
/* Adds the text with its NUL, for bytes_take_text. */
void buf_add_terminated(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Drops the first `n` bytes. */
void buf_consume(struct buf *buf, size_t n);

static inline void buf_clear(struct buf *buf)
{
    buf_consume(buf, buf->len);
}

static inline struct bytes buf_bytes(const struct buf *buf)
{
    return bytes_of(buf->data, buf->len);
}

static inline const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

/* A NULL-terminated list of owned strings, for argument vectors. */
struct strings {
    char **items;
    size_t count;
};

void strings_free(struct strings *list);
#define auto_strings CLEANUP(strings_free) struct strings

void strings_add(struct strings *list, const char *text);
void strings_printf(struct strings *list, const char *format, ...) PRINTF(2, 3);
