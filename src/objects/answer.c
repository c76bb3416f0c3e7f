#include "objects/answer.h"

#include "base/io.h"
#include "base/text.h"
#include "http/outbound.h"

/* So much must move within the patience, or a trickle could hold a request for ever. */
#define PROGRESS_BYTES (32 * KIB)
#define DOCUMENT_MAX (8 * MIB)

struct progress {
    const struct s3_answer *answer;
    int64_t deadline, moved;
};

static struct progress progress_begin(const struct s3_answer *answer)
{
    return (struct progress){answer, deadline_in(answer->patience_ms)};
}

static void progress_count(struct progress *progress, size_t bytes)
{
    if ((progress->moved += (int64_t)bytes) >= PROGRESS_BYTES ||
        (bytes > 0 && monotonic_ms() < progress->answer->working_until))
        *progress = progress_begin(progress->answer);
}

static int send_body(struct s3_answer *answer, struct bytes rest)
{
    struct progress progress = progress_begin(answer);
    struct bytes sent;
    for (short events; rest.len > 0;) {
        ssize_t n = http_transmit(answer->conn, rest.at, rest.len, &events);
        if (n >= 0 && bytes_take(&rest, (size_t)n, &sent))
            progress_count(&progress, sent.len);
        else if (errno != EAGAIN || io_wait(answer->conn->fd, events, progress.deadline) < 0)
            return -1;
    }
    return 0;
}

static int read_head(struct s3_answer *answer, int64_t deadline, struct error *err)
{
    struct http_conn *conn = answer->conn;
    if (http_read_final_head(conn, false, deadline, err) < 0)
        return -1;
    const char *length = http_header(conn, "content-length");
    if (conn->message_done)
        answer->left = 0;
    else if (!length || http_header(conn, "transfer-encoding") ||
             !text_to_int(length, 0, INT64_MAX, &answer->left))
        answer->left = -1;
    return 0;
}

int s3_exchange(struct s3_answer *answer, struct bytes body, struct error *err)
{
    if (http_flush(answer->conn, deadline_in(answer->patience_ms)) == 0 &&
        send_body(answer, body) == 0)
        return read_head(answer, deadline_in(answer->patience_ms), err);
    /* A store may refuse and close before it has read the body. */
    int cause = errno;
    if (read_head(answer, 0, err) < 0 || answer->conn->parser.status_code < 300)
        return fail_store(err, "send: %s", strerror(cause));
    answer->conn->keep_alive = false;
    return 0;
}

/* A body of a known length needs no parser, which saves a copy of each byte. */
static int read_directly(struct s3_answer *answer, size_t len, struct buf *into, struct error *err)
{
    struct http_conn *conn = answer->conn;
    if ((int64_t)len > answer->left)
        return fail_store(err, "the answer is too short");
    answer->left -= (int64_t)len;
    size_t end = into->len + len, waiting = MIN(len, conn->input.len);
    buf_reserve(into, len);
    buf_add(into, conn->input.data, waiting);
    buf_consume(&conn->input, waiting);

    struct progress progress = progress_begin(answer);
    for (short events; into->len < end;) {
        ssize_t n = http_receive(conn, into->data + into->len, end - into->len, &events);
        if (n == 0)
            return fail_store(err, "the connection closed too early");
        if (n < 0 && (errno != EAGAIN || io_wait(conn->fd, events, progress.deadline) < 0))
            return fail_store(err, "receive: %m");
        buf_grew(into, (size_t)MAX(n, 0));
        progress_count(&progress, (size_t)MAX(n, 0));
    }
    return 0;
}

/* Until conn->body has `len` bytes, or all that there are. */
static int read_through_parser(struct s3_answer *answer, size_t len, struct error *err)
{
    struct http_conn *conn = answer->conn;
    struct progress progress = progress_begin(answer);
    while (conn->body.len < len && !conn->message_done) {
        size_t before = conn->body.len;
        int more = http_read_more_or_end(conn, progress.deadline, err);
        if (more <= 0)
            return more < 0 ? fail_store(err, "%s", err->message) : 0;
        progress_count(&progress, conn->body.len - before);
    }
    return 0;
}

int s3_read(struct s3_answer *answer, size_t len, struct buf *into, struct error *err)
{
    if (answer->left >= 0)
        return read_directly(answer, len, into, err);
    struct buf *body = &answer->conn->body;
    if (read_through_parser(answer, len, err) < 0)
        return -1;
    if (body->len < len)
        return fail_store(err, "the answer is too short");
    buf_add(into, body->data, len);
    buf_consume(body, len);
    return 0;
}

int s3_read_document(struct s3_answer *answer, struct buf *into, struct error *err)
{
    if (answer->left < 0 && read_through_parser(answer, DOCUMENT_MAX + 1, err) < 0)
        return -1;
    int64_t len = answer->left < 0 ? (int64_t)answer->conn->body.len : answer->left;
    if (len > DOCUMENT_MAX)
        return fail_store(err, "the answer is over %d bytes", (int)DOCUMENT_MAX);
    return s3_read(answer, (size_t)len, into, err);
}
