#include "base/encoding.h"

#include <ctype.h>

#include "base/text.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

void hex_encode(struct bytes data, char *out)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < data.len; i++) {
        *out++ = digits[data.at[i] >> 4];
        *out++ = digits[data.at[i] & 15];
    }
    *out = '\0';
}

static void encode_sextets(struct bytes data, const char *alphabet, struct buf *out)
{
    char *to = buf_reserve(out, data.len / 3 * 4 + 4);
    size_t len = 0;
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < data.len; i++) {
        bits = bits << 8 | data.at[i];
        for (count += 8; count >= 6; count -= 6)
            to[len++] = alphabet[bits >> (count - 6) & 63];
    }
    if (count > 0)
        to[len++] = alphabet[bits << (6 - count) & 63];
    buf_grew(out, len);
}

void base64_encode(struct bytes data, struct buf *out)
{
    encode_sextets(data, ALPHANUMERIC "+/", out);
    buf_add(out, "==", (3 - data.len % 3) % 3);
}

void base64url_encode(struct bytes data, struct buf *out)
{
    encode_sextets(data, ALPHANUMERIC "-_", out);
}

static int sextet_of(uint8_t c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

bool base64_decode(struct bytes text, struct buf *out)
{
    for (int padding = 0; padding < 2 && text.len > 0 && text.at[text.len - 1] == '='; padding++)
        text.len--;
    if (text.len % 4 == 1)
        return false;

    uint8_t *to = (uint8_t *)buf_reserve(out, text.len);
    size_t len = 0;
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < text.len; i++) {
        int sextet = sextet_of(text.at[i]);
        if (sextet < 0) {
            buf_grew(out, 0);
            return false;
        }
        bits = bits << 6 | (uint32_t)sextet;
        count += 6;
        if (count >= 8) {
            count -= 8;
            to[len++] = (uint8_t)(bits >> count);
        }
    }
    buf_grew(out, len);
    return true;
}

void percent_encode(const char *text, struct buf *out)
{
    for (; *text; text++) {
        if (strchr(ALPHANUMERIC "-_", *text))
            buf_add(out, text, 1);
        else
            buf_printf(out, "%%%02X", (unsigned char)*text);
    }
}

bool percent_decode(char *text)
{
    const char *from = text;
    while (*from) {
        if (*from != '%') {
            *text++ = *from++;
            continue;
        }
        if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
            return false;
        long value = strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        if (value == 0)
            return false;
        *text++ = (char)value;
        from += 3;
    }
    *text = '\0';
    return true;
}

bool character_is_invisible(uint32_t c)
{
    /* dashboard/untrusted.js has the same ones, and a test compares them. */
    static const uint32_t ranges[][2] = {
        {0, 0x1f},          {0x7f, 0xa0},       {0xad, 0xad},        {0x34f, 0x34f},
        {0x600, 0x605},     {0x61c, 0x61c},     {0x6dd, 0x6dd},      {0x70f, 0x70f},
        {0x890, 0x891},     {0x8e2, 0x8e2},     {0x115f, 0x1160},    {0x1680, 0x1680},
        {0x17b4, 0x17b5},   {0x180b, 0x180f},   {0x2000, 0x200f},    {0x2028, 0x202f},
        {0x205f, 0x206f},   {0x2800, 0x2800},   {0x3000, 0x3000},    {0x3164, 0x3164},
        {0xd800, 0xf8ff},   {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},    {0xffa0, 0xffa0},
        {0xfff0, 0xffff},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd},  {0x13430, 0x1343f},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0x10ffff},
    };
    for (size_t i = 0; i < ARRAY_LEN(ranges) && c >= ranges[i][0]; i++)
        if (c <= ranges[i][1])
            return true;
    return false;
}

void name_escape(const char *name, struct buf *out)
{
    for (struct bytes rest = bytes_of_text(name); rest.len > 0;) {
        struct bytes from = rest;
        uint32_t c;
        if (!utf8_take(&rest, &c) || character_is_invisible(c)) {
            buf_printf(out, "\\x%02x", *from.at);
            rest = bytes_of(from.at + 1, from.len - 1);
        } else if (c == '\\') {
            buf_add_text(out, "\\\\");
        } else {
            buf_add(out, from.at, from.len - rest.len);
        }
    }
}
