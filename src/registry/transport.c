#include "registry/transport.h"

#include <ctype.h>
#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "http/outbound.h"

#define REDIRECTS_MAX 8
#define COMPLAINT_MAX (64 * KIB)

void location_free(struct location *location)
{
    buf_free(&location->path);
}

bool origin_is_loopback(const struct url *origin)
{
    struct address address;
    uint32_t ipv4;
    if (!address_parse(origin->host, &address))
        return strcasecmp(origin->host, "localhost") == 0;
    return address_to_ipv4(address, &ipv4) ? ipv4 >> 24 == 127
                                           : text_equal(ADDRESS_TEXT(address), "::1");
}

bool origins_are_equal(const struct url *a, const struct url *b)
{
    return a->secure == b->secure && a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

/* Appends a path and its query, with the path's "." and ".." resolved. */
static void add_without_dots(const char *path, struct buf *out)
{
    size_t root = out->len;
    while (*path == '/') {
        size_t len = 1 + strcspn(path + 1, "/?");
        bool is_dots = (len == 2 || len == 3) && strspn(path + 1, ".") == len - 1;
        const char *slash = memrchr(out->data + root, '/', out->len - root);
        if (is_dots && len == 3 && slash)
            out->len = (size_t)(slash - out->data);
        buf_add(out, path, !is_dots ? len : path[len] != '/');
        path += len;
    }
    buf_add_text(out, path);
}

/* RFC 3986, section 5.2. A URL that has a host keeps its path as it is, since that may be signed.
 */
static void make_absolute(const struct location *base, const char *text, struct buf *out)
{
    int len = (int)strcspn(text, "#"), scheme_len = (int)strcspn(text, ":/?#");
    if (!base || text[scheme_len] == ':') {
        buf_add(out, text, (size_t)len);
        for (int i = 0; i < scheme_len; i++)
            out->data[i] = (char)tolower((unsigned char)text[i]);
        return;
    }
    buf_add_text(out, base->origin.secure ? "https:" : "http:");
    if (text_after(text, "//")) {
        buf_add(out, text, (size_t)len);
        return;
    }
    const char *path = buf_text(&base->path);
    size_t kept = len == 0 ? strlen(path) : *text == '/' ? 0 : strcspn(path, "?");
    while (len > 0 && *text != '?' && kept > 0 && path[kept - 1] != '/')
        kept--;
    auto_buf merged = {0};
    buf_printf(&merged, "%.*s%.*s", (int)kept, path, len, text);
    buf_printf(out, "//%s", base->origin.authority);
    add_without_dots(buf_text(&merged), out);
}

int location_parse(const struct transport *transport, const struct location *base, const char *text,
                   struct location *ret, struct error *err)
{
    auto_buf whole = {0};
    make_absolute(base, text, &whole);
    const char *host = strstr(buf_text(&whole), "//");
    const char *path = host ? host + 2 + strcspn(host + 2, "/?") : whole.data;
    struct url origin;
    bool is_valid =
        url_parse(PATH("%.*s", (int)(path - whole.data), whole.data), &origin, err) == 0;
    for (const char *c = path; is_valid && *c; c++)
        is_valid = *c > ' ' && *c < 0x7f;
    /* It is not quoted, since it may be signed. */
    if (!is_valid)
        return fail_pull(err, "the registry points to a malformed URL");
    if (base && !origin.secure && !transport->allows_plain &&
        !(origin_is_loopback(&base->origin) && origin_is_loopback(&origin)))
        return fail_pull(err, "%s points to %s in plain HTTP", base->origin.authority,
                         origin.authority);
    ret->origin = origin;
    buf_clear(&ret->path);
    buf_printf(&ret->path, "%s%s", *path == '/' ? "" : "/", path);
    return 0;
}

static struct http_conn *connect_to(const struct transport *transport, const struct url *origin,
                                    struct error *err)
{
    int64_t deadline = deadline_in(PATIENCE_MS);
    if (!transport->dial)
        return proxy_http_connect(transport->proxy, origin, transport->extra_ca, deadline, err);
    int fd = transport->dial(transport->dial_context, origin, err);
    struct tls_trust trust = {.only = "", .extra = transport->extra_ca};
    return fd < 0 ? NULL : http_conn_to(origin, fd, trust, deadline, err);
}

static int exchange(struct http_conn *conn, const struct location *location,
                    const struct asking *request, bool authorizes, struct error *err)
{
    http_request_begin(conn, request->form ? "POST" : "GET", location->path.data,
                       location->origin.authority);
    if (authorizes && *request->authorization)
        buf_printf(&conn->output, "Authorization: %s\r\n", request->authorization);
    /* With no Accept-Encoding, a server may compress as it likes. */
    buf_printf(&conn->output, "%sAccept-Encoding: identity\r\nConnection: close\r\n",
               request->headers);
    if (request->form)
        http_request_body(conn, "application/x-www-form-urlencoded", bytes_of_text(request->form));
    else
        buf_add_text(&conn->output, "\r\n");
    int64_t deadline = deadline_in(PATIENCE_MS);
    if (http_flush(conn, deadline) < 0)
        return fail_passing(err, "send to %s: %m", location->origin.authority);
    if (http_read_final_head(conn, false, deadline, err) < 0)
        return fail_passing(err, "%s gave no proper answer", location->origin.authority);
    return 0;
}

struct http_conn *transport_ask(const struct transport *transport, struct location *location,
                                const struct asking *request, struct error *err)
{
    struct url first = location->origin;
    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        auto_conn conn = connect_to(transport, &location->origin, err);
        if (!conn && err->status != 403)
            error_set(err, STATUS_PASSING, PULL_ERROR, "%s", err->message);
        if (!conn || exchange(conn, location, request, origins_are_equal(&first, &location->origin),
                              err) < 0)
            return NULL;
        const char *next = http_header(conn, "location");
        if (conn->parser.status_code / 100 != 3 || !next || request->form)
            return TAKE(conn);
        if (location_parse(transport, location, next, location, err) < 0)
            return NULL;
    }
    error_set(err, 400, PULL_ERROR, "%s redirects over %d times", first.authority, REDIRECTS_MAX);
    return NULL;
}

int transport_read_more(struct http_conn *conn, int64_t deadline, struct error *err)
{
    int more = http_read_more_or_end(conn, deadline, err);
    return more < 0 ? fail_passing(err, "%s", err->message) : more;
}

int transport_read_body(struct http_conn *conn, size_t max, struct error *err)
{
    int64_t deadline = deadline_in(PATIENCE_MS);
    int more;
    while ((more = transport_read_more(conn, deadline, err)) > 0)
        if (conn->body.len > max)
            return fail_pull(err, "the answer is over %zu bytes", max);
    return more;
}

int transport_fail(struct http_conn *conn, const struct url *origin, struct error *err)
{
    int status = conn->parser.status_code;
    auto_json *body = transport_read_body(conn, COMPLAINT_MAX, err) == 0
                          ? json_parse_object(buf_bytes(&conn->body))
                          : NULL;
    const char *words = json_text_at(json_array_get(json_object_get(body, "errors"), 0), "message");
    const char *text =
        PATH("%s answered %d%s%.200s", origin->authority, status, *words ? ", " : "", words);
    /* Registries do not tell a stranger whether a repository exists. */
    if (status == 401 || status == 403)
        return fail_missing(err, "it does not exist, or needs other credentials (%s)", text);
    if (status == 404)
        return fail_missing(err, "it does not exist (%s)", text);
    return status == 408 || status == 429 || status >= 500 ? fail_passing(err, "%s", text)
                                                           : fail_pull(err, "%s", text);
}
