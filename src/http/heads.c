#include "http/heads.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "http/envelope.h"
#include "http/field_list.h"
#include "http/reply.h"

#define CHUNKED "Transfer-Encoding: chunked\r\n"

/* In these lists, a name that ends in a hyphen stands for all that begin with it. */
static const char *const of_one_hop[] = {"connection", "content-length",    "keep-alive",
                                         "proxy-",     "transfer-encoding", "te",
                                         "trailer",    "upgrade",           NULL};
static const char *const not_from_visitors[] = {
    "host", "expect", "forwarded", "http2-settings", "x-forwarded-", "x-real-ip", NULL};
/* These reach beyond the port's own host name, or are orders to a proxy in front of us. */
static const char *const not_from_guests[] = {"alt-svc",  "clear-site-data", "set-cookie2",
                                              "x-accel-", "x-sendfile",      NULL};

static bool is_among(const char *const *names, const char *name)
{
    for (; *names; names++) {
        size_t len = strlen(*names);
        if (strncasecmp(name, *names, (*names)[len - 1] == '-' ? len : len + 1) == 0)
            return true;
    }
    return false;
}

static bool is_one_line(const char *text)
{
    return !strpbrk(text, "\r\n");
}

static bool next_header(struct bytes *rest, const char **name, const char **value)
{
    return bytes_take_text(rest, name) && bytes_take_text(rest, value);
}

/* Without a Domain, a cookie is for the host that set it and for no neighbour. */
static void add_cookie(const char *value, struct buf *out)
{
    size_t len = strcspn(value, ";");
    buf_add(out, value, len);
    while (*(value += len)) {
        len = 1 + strcspn(value + 1, ";");
        const char *attribute = value + strspn(value, "; \t");
        if (strncasecmp(attribute, "domain", strlen("domain")) != 0)
            buf_add(out, value, len);
    }
}

static int copy_headers(const struct http_conn *from, const char *const *barred, struct buf *out,
                        struct error *err)
{
    auto_buf named = {0};
    fields_join(&from->headers, "connection", &named);
    struct bytes rest = buf_bytes(&from->headers);
    for (const char *name, *value; next_header(&rest, &name, &value);) {
        if (!*name || strpbrk(name, " \t") || !is_one_line(value))
            return fail_input(err, "malformed HTTP: a header is folded or has no name");
        if (is_among(of_one_hop, name) || is_among(barred, name) ||
            field_value_lists(buf_text(&named), name))
            continue;
        buf_printf(out, "%s: ", name);
        if (strcasecmp(name, "set-cookie") == 0)
            add_cookie(value, out);
        else
            buf_add_text(out, value);
        buf_add_text(out, "\r\n");
    }
    return 0;
}

struct framing {
    bool chunked;
    int64_t length; /* -1 if none is given */
};

static int read_framing(const struct http_conn *conn, struct framing *ret, struct error *err)
{
    auto_buf coding = {0};
    auto_buf length = {0};
    *ret = (struct framing){fields_join(&conn->headers, "transfer-encoding", &coding) > 0, -1};
    if (ret->chunked && strcasecmp(buf_text(&coding), "chunked") != 0)
        return fail_input(err, "the only transfer coding that can pass is chunked");
    if (fields_join(&conn->headers, "content-length", &length) > 0 &&
        (ret->chunked || !text_to_int(buf_text(&length), 0, INT64_MAX, &ret->length)))
        return fail_input(err, "malformed HTTP: the body's length is in doubt");
    return 0;
}

static void add_length(const struct framing *framing, struct buf *out)
{
    if (framing->length >= 0)
        buf_printf(out, "Content-Length: %" PRId64 "\r\n", framing->length);
}

bool head_asks_upgrade(const struct http_conn *visitor)
{
    /* HTTP/2 in a tunnel would carry requests that we have not seen. */
    const char *protocols = http_header(visitor, "upgrade");
    return visitor->parser.upgrade && visitor->message_done && http_speaks_1_1(visitor) &&
           protocols && !field_value_lists(protocols, "h2c");
}

static void add_forwarded(const struct http_conn *visitor, const char *host, bool secure,
                          struct buf *out)
{
    char address[TCP_ADDRESS_SIZE];
    http_client_address(visitor, address);
    if (!*address)
        TEXT_COPY(address, "unknown");
    const char *unmapped = text_after(address, "::ffff:");

    buf_add_text(out, "X-Forwarded-For: ");
    /* Only a proxy that has ended TLS for us is believed about who came before it. */
    if (secure && !http_client_uses_tls(visitor) &&
        fields_join(&visitor->headers, "x-forwarded-for", out) > 0)
        buf_add_text(out, ", ");
    const char *port = strchr(host, ':'), *usual_port = secure ? "443" : "80";
    buf_printf(out,
               "%s\r\nX-Forwarded-Host: %s\r\nX-Forwarded-Port: %s\r\nX-Forwarded-Proto: %s\r\n",
               unmapped ? unmapped : address, host, port ? port + 1 : usual_port,
               secure ? "https" : "http");
}

/* `connection` is a header line for a request that is no upgrade, or "". */
static void end_request(const struct http_conn *visitor, const struct framing *framing,
                        const char *connection, struct http_conn *server)
{
    struct buf *out = &server->output;
    server->chunked_output = framing->chunked;
    add_length(framing, out);
    buf_add_text(out, framing->chunked ? CHUNKED : "");
    if (head_asks_upgrade(visitor))
        buf_printf(out, "Connection: Upgrade\r\nUpgrade: %s\r\n\r\n",
                   http_header(visitor, "upgrade"));
    else
        buf_printf(out, "%s\r\n", connection);
}

int head_forward_request(const struct http_conn *visitor, bool secure, struct http_conn *guest,
                         struct error *err)
{
    struct buf *out = &guest->output;
    auto_buf host = {0};
    int hosts = fields_join(&visitor->headers, "host", &host);
    const char *port = strchr(buf_text(&host), ':'), *target = buf_text(&visitor->target);
    if (hosts != 1 || (port && !text_to_int(port + 1, 1, UINT16_MAX, &(int64_t){0})))
        return fail_input(err, "the request must have one Host, with a name and a port");
    /* A whole URL would name a host of its own. */
    if (visitor->parser.method == HTTP_CONNECT || (*target != '/' && !text_equal(target, "*")))
        return fail_input(err, "the request's target must be a path");

    struct framing framing;
    buf_printf(out, "%s %s HTTP/1.1\r\nHost: %s\r\n", llhttp_method_name(visitor->parser.method),
               target, host.data);
    if (read_framing(visitor, &framing, err) < 0 ||
        copy_headers(visitor, not_from_visitors, out, err) < 0)
        return -1;
    add_forwarded(visitor, host.data, secure, out);
    end_request(visitor, &framing, "Connection: close\r\n", guest);
    return 0;
}

int head_pass_request(const struct http_conn *client, const json_t *envelope,
                      const struct bytes *body, struct http_conn *node, struct error *err)
{
    static const char *const nothing[] = {NULL}, *const expect[] = {"expect", NULL};
    struct buf *out = &node->output;
    buf_printf(out, "%s %s HTTP/1.1\r\n", llhttp_method_name(client->parser.method),
               buf_text(&client->target));
    envelope_write(envelope, out);
    struct framing framing = {.length = body ? (int64_t)body->len : -1};
    if ((!body && read_framing(client, &framing, err) < 0) ||
        copy_headers(client, body ? expect : nothing, out, err) < 0)
        return -1;
    end_request(client, &framing, "", node);
    if (body)
        buf_add(out, body->at, body->len);
    return 0;
}

static enum response_body frame_response(int status, const struct framing *framing,
                                         struct http_conn *visitor, struct buf *out)
{
    bool empty = visitor->parser.method == HTTP_HEAD || status == 204 || status == 304;
    /* What is left of an unread request would be taken for the next one. */
    visitor->keep_alive &= visitor->message_done && http_speaks_1_1(visitor);
    visitor->chunked_output = !empty && framing->length < 0 && http_speaks_1_1(visitor);
    if (status != 204)
        add_length(framing, out);
    buf_printf(out, "%s%s\r\n", visitor->chunked_output ? CHUNKED : "",
               visitor->keep_alive ? "" : "Connection: close\r\n");
    if (empty)
        return RESPONSE_EMPTY;
    return framing->chunked || framing->length >= 0 ? RESPONSE_FRAMED : RESPONSE_UNTIL_CLOSE;
}

int head_forward_response(const struct http_conn *server, struct http_conn *visitor,
                          struct error *err)
{
    int status = server->parser.status_code;
    const char *protocol = http_header(server, "upgrade"), *reason = buf_text(&server->target);
    if (status < 100 || status > 599)
        return fail_input(err, "%d is not a status", status);
    if (status == 101 && !(protocol && head_asks_upgrade(visitor)))
        return fail_input(err, "it switched protocols without being asked");
    if (status < 200 && status != 101)
        return RESPONSE_INTERIM;

    struct framing framing;
    auto_buf head = {0};
    buf_printf(&head, "HTTP/1.1 %d %s\r\n", status, is_one_line(reason) ? reason : "");
    if (read_framing(server, &framing, err) < 0 ||
        copy_headers(server, not_from_guests, &head, err) < 0)
        return -1;
    enum response_body body = RESPONSE_TUNNEL;
    if (status == 101) {
        buf_printf(&head, "Connection: Upgrade\r\nUpgrade: %s\r\n\r\n", protocol);
        visitor->keep_alive = visitor->chunked_output = false;
    } else {
        body = frame_response(status, &framing, visitor, &head);
    }
    buf_add(&visitor->output, head.data, head.len);
    return (int)body;
}
