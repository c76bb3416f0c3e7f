#include "gateway/hello.h"

#include <stdio.h>

#include "base/buf.h"
#include "policy/address.h"

#define POSTGRES_GSS_REQUEST "\0\0\0\x08\x04\xd2\x16\x30"
#define HANDSHAKE_RECORD "\x16\x03"
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM 34
#define SERVER_NAME 0

/* A length of `width` bytes, then that many. */
static bool take_vector(struct bytes *in, size_t width, struct bytes *out)
{
    uint64_t len;
    return bytes_take_uint(in, width, &len) && bytes_take(in, len, out);
}

/* Whether the two agree as far as both go. */
static bool could_be(struct bytes data, const char *start, size_t len)
{
    return data.len == 0 || memcmp(data.at, start, MIN(data.len, len)) == 0;
}

/* Some clients put one there, against the standard. It names nothing. */
static bool is_address(struct bytes name)
{
    char text[ADDRESS_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*s", (int)name.len, (const char *)name.at);
    return strlen(text) == name.len && address_parse(text, &(struct address){0});
}

static enum hello parse_server_name(struct bytes extension, char *ret_name)
{
    struct bytes list, name;
    uint64_t type;
    if (!take_vector(&extension, 2, &list) || !bytes_take_uint(&list, 1, &type) ||
        !take_vector(&list, 2, &name) || type != 0 || list.len > 0 || extension.len > 0)
        return HELLO_MALFORMED;
    if (name_normalise(name, ret_name))
        return HELLO_NAMED;
    return is_address(name) ? HELLO_NAMELESS : HELLO_MALFORMED;
}

static enum hello parse_body(struct bytes body, char *ret_name)
{
    struct bytes skipped, extensions = {0}, server_name = {0};
    if (!bytes_take(&body, VERSION_AND_RANDOM, &skipped) || !take_vector(&body, 1, &skipped) ||
        !take_vector(&body, 2, &skipped) || !take_vector(&body, 1, &skipped) ||
        (body.len > 0 && !take_vector(&body, 2, &extensions)) || body.len > 0)
        return HELLO_MALFORMED;
    while (extensions.len > 0) {
        uint64_t type;
        struct bytes content;
        if (!bytes_take_uint(&extensions, 2, &type) || !take_vector(&extensions, 2, &content) ||
            (type == SERVER_NAME && server_name.at))
            return HELLO_MALFORMED;
        if (type == SERVER_NAME)
            server_name = content;
    }
    return server_name.at ? parse_server_name(server_name, ret_name) : HELLO_NAMELESS;
}

/* The message may be cut into any number of records. */
static enum hello parse_records(struct bytes data, char *ret_name)
{
    auto_buf joined = {0};
    for (;;) {
        struct bytes head, record, type, body;
        if (!could_be(data, HANDSHAKE_RECORD, 2))
            return HELLO_MALFORMED;
        if (!bytes_take(&data, 3, &head) || !take_vector(&data, 2, &record))
            return HELLO_UNSEEN;
        buf_add(&joined, record.at, record.len);
        struct bytes message = buf_bytes(&joined);
        if (record.len == 0 || !bytes_take(&message, 1, &type) || *type.at != CLIENT_HELLO)
            return HELLO_MALFORMED;
        if (take_vector(&message, 3, &body))
            return message.len == 0 ? parse_body(body, ret_name) : HELLO_MALFORMED;
    }
}

enum hello hello_parse(struct bytes data, char ret_name[HOST_NAME_SIZE])
{
    enum hello kind = HELLO_PLAIN;
    if (could_be(data, HANDSHAKE_RECORD, 2))
        kind = parse_records(data, ret_name);
    else if (could_be(data, POSTGRES_TLS_REQUEST, POSTGRES_REQUEST_SIZE))
        kind = data.len < POSTGRES_REQUEST_SIZE ? HELLO_UNSEEN : HELLO_POSTGRES_TLS;
    else if (could_be(data, POSTGRES_GSS_REQUEST, POSTGRES_REQUEST_SIZE))
        kind = HELLO_POSTGRES_GSS;
    if (kind != HELLO_NAMED)
        *ret_name = '\0';
    return kind == HELLO_UNSEEN && data.len >= HELLO_MAX ? HELLO_MALFORMED : kind;
}
