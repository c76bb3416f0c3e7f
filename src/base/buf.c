#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

char *buf_reserve(struct buf *buf, size_t n)
{
    if (n >= SIZE_MAX / 4 - buf->len)
        abort();
    if (!buf->data || buf->len + n >= buf->capacity) {
        buf->capacity = MAX(buf->len + n + 1, MAX(2 * buf->capacity, 256));
        buf->data = must(realloc(buf->data, buf->capacity));
        buf->data[buf->len] = '\0';
    }
    return buf->data + buf->len;
}

void buf_grew(struct buf *buf, size_t n)
{
    buf->len += n;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    char *room = buf_reserve(buf, len);
    if (len > 0)
        memcpy(room, data, len);
    buf_grew(buf, len);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_uint(struct buf *buf, size_t width, uint64_t value)
{
    uint8_t *room = (uint8_t *)buf_reserve(buf, width);
    for (size_t i = width; i-- > 0; value >>= 8)
        room[i] = (uint8_t)value;
    buf_grew(buf, width);
}

void buf_add_terminated(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text) + 1);
}

static char *format_text(const char *format, va_list args) PRINTF(1, 0);
static char *format_text(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        abort();
    return text;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = format_text(format, args);
    va_end(args);
    buf_add_text(buf, text);
    free(text);
}

void buf_consume(struct buf *buf, size_t n)
{
    if (n == 0)
        return;
    buf->len -= n;
    memmove(buf->data, buf->data + n, buf->len + 1);
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}

static void strings_adopt(struct strings *list, char *text)
{
    list->items = must(reallocarray(list->items, list->count + 2, sizeof(char *)));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_adopt(list, must(strdup(text)));
}

void strings_printf(struct strings *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strings_adopt(list, format_text(format, args));
    va_end(args);
}
