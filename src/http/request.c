#include "http/request.h"

#include <stdio.h>

#include "base/text.h"
#include "http/outbound.h"
#include "http/tcp.h"

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text < 0x7f)
        text++;
    return !*text;
}

int url_parse(const char *text, struct url *ret, struct error *err)
{
    struct url url = {.secure = text_after(text, "https://")};
    const char *rest = text_after(text, url.secure ? "https://" : "http://");
    size_t len = rest ? strcspn(rest, "/?#") : 0;
    if (len == 0 || len >= sizeof url.host || !is_visible_ascii(text) || memchr(rest, '@', len) ||
        strchr(rest, '#') || rest[len] == '?' || !TEXT_COPY(url.path, rest + len))
        return fail_input(err, "a URL must be like https://host:port/path");
    memcpy(url.authority, rest, len);

    bool bracketed = *rest == '[';
    size_t host_len = strcspn(url.authority + bracketed, bracketed ? "]" : ":");
    memcpy(url.host, url.authority + bracketed, host_len);
    const char *after = url.authority + MIN(len, host_len + 2 * (size_t)bracketed);
    int64_t port = url.secure ? 443 : 80;
    if (host_len == 0 || (bracketed && !strchr(url.authority, ']')) ||
        (*after && (*after != ':' || !text_to_int(after + 1, 1, 65535, &port))))
        return fail_input(err, "\"%s\" is not a host and port", url.authority);
    snprintf(url.address, sizeof url.address, "%.*s:%d", (int)(after - url.authority),
             url.authority, (int)port);
    url.port = (uint16_t)port;
    *ret = url;
    return 0;
}

struct http_conn *http_connect(const struct url *url, const char *ca_file, int64_t deadline,
                               struct error *err)
{
    int fd = tcp_dial(url->address, deadline, err);
    struct tls_trust trust = {.only = ca_file, .extra = ""};
    return fd < 0 ? NULL : http_conn_to(url, fd, trust, deadline, err);
}

void http_request_begin(struct http_conn *conn, const char *method, const char *path,
                        const char *host)
{
    buf_printf(&conn->output,
               "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: sandlot/" SANDLOT_VERSION "\r\n", method,
               *path ? path : "/", host);
}

void http_request_body(struct http_conn *conn, const char *type, struct bytes body)
{
    buf_printf(&conn->output, "Content-Type: %s\r\nContent-Length: %zu\r\n\r\n", type, body.len);
    buf_add(&conn->output, body.at, body.len);
}

void http_request_stream(struct http_conn *conn, const char *type)
{
    conn->chunked_output = true;
    buf_printf(&conn->output, "Content-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n", type);
}
