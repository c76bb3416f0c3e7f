#include "http/outbound.h"

#include "base/clock.h"
#include "base/text.h"

struct http_conn *http_conn_to(const struct url *url, int fd, struct tls_trust trust,
                               int64_t deadline, struct error *err)
{
    auto_conn conn = http_conn_new(fd, HTTP_RESPONSE);
    if (url->secure && !(conn->tls = tls_connect(fd, url->host, trust, deadline, err)))
        return NULL;
    return TAKE(conn);
}

int http_read_final_head(struct http_conn *conn, bool asked_upgrade, int64_t deadline,
                         struct error *err)
{
    while (http_read_head(conn, deadline, err) == 0) {
        int status = conn->parser.status_code;
        if (status >= 200 || (status == 101 && asked_upgrade))
            return 0;
        /* A server that never pauses would never let a read meet the deadline. */
        if (monotonic_ms() >= deadline)
            return fail(err, 408, "request_timeout", "the answer did not arrive in time");
    }
    return -1;
}

int http_read_more_or_end(struct http_conn *conn, int64_t deadline, struct error *err)
{
    int more = http_read_more(conn, deadline, err);
    bool has_closed = more < 0 && text_equal(err->code, "connection_closed");
    return has_closed && llhttp_message_needs_eof(&conn->parser) ? 0 : more;
}
