#include "registry/transport.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "http/outbound.h"

#define REDIRECTS_MAX 8
#define COMPLAINT_MAX (64 * KIB)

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
        if (location_parse(location, next, transport->allows_plain, location, err) < 0)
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
